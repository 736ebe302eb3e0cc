"""torch.cond, torch.while_loop and scan. Their functions arrive ready to be called on Values."""

from collections.abc import Callable, Sequence

import torch

from ..graph import Operand, Value
from .registry import Call, rule

Function = Callable[..., list[Value]]


def _truth(x: Value) -> Value:
    return x.to(torch.bool).reshape([])


@rule("higher_order::cond")
def branch(
    call: Call, condition: Operand, then: Function, otherwise: Function, operands: Sequence[Operand]
) -> list[Value]:
    flag = _truth(call.graph.value(condition, torch.bool))
    return call.graph.branch(flag, lambda: then(*operands), lambda: otherwise(*operands))


@rule("higher_order::while_loop")
def while_loop(
    call: Call,
    goes_on: Function,
    step: Function,
    initial: Sequence[Operand],
    captured: Sequence[Operand],
) -> list[Value]:
    graph = call.graph
    start = [x if isinstance(x, Value) else graph.value(x, torch.int64) for x in initial]
    carried = [graph.parameter(x.dtype, x.shape) for x in start]

    def iterate() -> list[Value]:
        results = step(*carried, *captured)
        return [_truth(goes_on(*results, *captured)[0]), *results]

    counters = [graph.parameter(dtype, []) for dtype in (torch.int64, torch.bool)]
    body, types = graph.subgraph([*counters, *carried], iterate)
    inputs = [None, _truth(goes_on(*start, *captured)[0]), *start]
    return graph.apply("Loop", inputs, types[1:], body=body)


@rule("higher_order::scan")
def scan(
    call: Call,
    step: Function,
    initial: Sequence[Value],
    sequences: Sequence[Value],
    captured: Sequence[Operand],
) -> list[Value]:
    return call.graph.scan(lambda *values: step(*values, *captured), initial, sequences)


@rule("_assert_scalar", "_assert_async")
def assertion(call: Call, condition: Operand, message: str = "an assertion failed") -> None:
    call.graph.require(call.graph.value(condition, torch.bool), message + call.line)
