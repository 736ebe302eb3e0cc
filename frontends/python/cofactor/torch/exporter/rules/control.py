"""Branches, loops and transforms. Their functions arrive ready to be called on Values.

The operators of `higher_order` are PyTorch's, in a program that the user has traced.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..errors import UnsupportedError
from ..graph import TRANSFORM_DOMAIN, Operand, Value, all_nodes
from .registry import Call, rule

Function = Callable[..., list[Value]]


def _truth(x: Value) -> Value:
    return x.to(torch.bool).reshape([])


@rule("cofactor::branch")
def branch(
    call: Call, condition: Operand, then: Function, otherwise: Function, *_: Any
) -> list[Value]:
    return call.graph.branch(_truth(call.graph.value(condition, torch.bool)), then, otherwise)


@rule("higher_order::cond")
def traced_branch(
    call: Call, condition: Operand, then: Function, otherwise: Function, operands: Sequence[Operand]
) -> list[Value]:
    return branch(call, condition, lambda: then(*operands), lambda: otherwise(*operands))


@rule("cofactor::loop")
def loop(call: Call, body: Function, condition: Value, initial: Sequence[Value]) -> list[Value]:
    return call.graph.loop(body, _truth(condition), initial)


@rule("higher_order::while_loop")
def traced_loop(
    call: Call,
    goes_on: Function,
    step: Function,
    initial: Sequence[Operand],
    captured: Sequence[Operand],
) -> list[Value]:
    def body(*carried: Value) -> list[Value]:
        results = step(*carried, *captured)
        return [*goes_on(*results, *captured), *results]

    start = [x if isinstance(x, Value) else call.graph.value(x, torch.int64) for x in initial]
    return loop(call, body, goes_on(*start, *captured)[0], start)


@rule("cofactor::scan")
def scan(
    call: Call, step: Function, initial: Sequence[Value], sequences: Sequence[Value], _: Any
) -> list[Value]:
    return call.graph.scan(step, initial, sequences)


@rule("higher_order::scan")
def traced_scan(
    call: Call,
    step: Function,
    initial: Sequence[Value],
    sequences: Sequence[Value],
    captured: Sequence[Operand],
) -> list[Value]:
    return call.graph.scan(lambda *values: step(*values, *captured), initial, sequences)


@rule("cofactor::vmap")
def vmap(
    call: Call, body: Function, batches: Sequence[Value], _: Any, randomness: str
) -> list[Value]:
    items = [call.graph.parameter(x.dtype, x.shape[1:]) for x in batches]
    proto, types = call.graph.subgraph(items, lambda: body(*items))
    draws = any(node.op_type.startswith("Random") for node in all_nodes(proto.node))
    if draws and randomness != "different":
        raise UnsupportedError(
            f'it draws random numbers with randomness="{randomness}": '
            'draw them before, or ask for "different"'
        )
    return call.graph.apply("Vmap", batches, types, body=proto, domain=TRANSFORM_DOMAIN)


@rule("cofactor::vjp")
def vjp(call: Call, ys: list[Value], xs: list[Value], cotangents: list[Value]) -> list[Value]:
    types = [x.dtype for x in xs]
    return call.graph.apply(
        "Vjp", ys + xs + cotangents, types, count=len(ys), domain=TRANSFORM_DOMAIN
    )


@rule("cofactor::jvp")
def jvp(call: Call, ys: list[Value], xs: list[Value], tangents: list[Value]) -> list[Value]:
    types = [y.dtype for y in ys]
    return call.graph.apply(
        "Jvp", ys + xs + tangents, types, count=len(ys), domain=TRANSFORM_DOMAIN
    )


@rule("_assert_scalar", "_assert_async")
def assertion(call: Call, condition: Operand, message: str = "an assertion failed") -> None:
    call.graph.require(call.graph.value(condition, torch.bool), message + call.line)
