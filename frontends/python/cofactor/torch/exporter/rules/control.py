"""torch.cond, torch.while_loop and scan. Their functions arrive ready to be called on Values."""

from collections.abc import Callable, Sequence

import torch

from ..graph import Graph, Operand, Value
from .registry import Call, rule

Function = Callable[..., list[Value]]


def _parameter(graph: Graph, dtype: torch.dtype, shape: Sequence[int | None]) -> Value:
    return Value(graph, graph.unique_name(graph.label), dtype, tuple(shape))


def _truth(x: Value) -> Value:
    return x.to(torch.bool).reshape([])


@rule("higher_order::cond")
def branch(
    call: Call, condition: Operand, then: Function, otherwise: Function, operands: Sequence[Operand]
) -> list[Value]:
    graph = call.graph
    then_branch, types = graph.subgraph([], lambda: then(*operands))
    else_branch, _ = graph.subgraph([], lambda: otherwise(*operands))
    inputs = [_truth(graph.value(condition, torch.bool))]
    return graph.apply("If", inputs, types, then_branch=then_branch, else_branch=else_branch)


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
    carried = [_parameter(graph, x.dtype, x.shape) for x in start]

    def iterate() -> list[Value]:
        results = step(*carried, *captured)
        return [_truth(goes_on(*results, *captured)[0]), *results]

    counters = [_parameter(graph, dtype, []) for dtype in (torch.int64, torch.bool)]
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
    graph = call.graph
    parameters = [_parameter(graph, x.dtype, x.shape) for x in initial]
    parameters += [_parameter(graph, x.dtype, x.shape[1:]) for x in sequences]
    body, types = graph.subgraph(parameters, lambda: step(*parameters, *captured))
    inputs = [*initial, *sequences]
    return graph.apply("Scan", inputs, types, body=body, num_scan_inputs=len(sequences))
