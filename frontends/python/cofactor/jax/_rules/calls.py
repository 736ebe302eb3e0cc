"""Calls of other functions, and JAX's own rules for their derivatives."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import onnx
from jax.extend import core
from onnx import helper

from .._graph import LINALG, LOCAL, OPSETS, Value, concat
from .._translate import Call, as_function, rule, translate

rule("copy", "device_put", "name", "optimization_barrier", "random_clone")(lambda _, *xs: xs)
rule("reshard", "sharding_constraint", "stage")(lambda _, *xs: xs)


@rule("closed_call", "composite", "eval_jaxpr", "remat2")
def _call(call: Call, *inputs: Value) -> list[Value]:
    name = "jaxpr" if "jaxpr" in call.equation.params else "call_jaxpr"
    return translate(call.graph, call[name], inputs)


@rule("custom_jvp_call", "custom_vjp_call", "call_hi_primitive")
def _custom(call: Call, *inputs: Value) -> list[Value]:
    order, call.graph.order = call.graph.order, 0  # nothing differentiates the function itself
    parameters = call.equation.params
    jaxpr = parameters.get("call_jaxpr")
    if jaxpr is None:  # a primitive that JAX itself expands, such as custom_root
        expand = functools.partial(call.equation.primitive.to_lojax, **parameters)
        jaxpr = jax.make_jaxpr(expand)(*(x.aval for x in call.equation.invars))
    outputs = translate(call.graph, jaxpr, inputs)
    call.graph.order = order
    return with_jax_gradient(call, inputs, outputs, parameters.get("num_consts", 0))


def _is_inexact(x: Value) -> bool:
    return x.dtype.kind not in "biu"


def with_jax_gradient(
    call: Call, inputs: Sequence[Value], outputs: Sequence[Value], closed_over: int = 0
) -> list[Value]:
    """The outputs, with the gradient that JAX gives the equation. Where that cannot be written, as
    for the first `closed_over` inputs, the runtime refuses to differentiate."""
    graph, results = call.graph, list(outputs)
    moving = [i for i, x in enumerate(inputs) if _is_inexact(x) and not x.recipe]
    wrt = [i for i in moving if i >= closed_over]
    of = [i for i, y in enumerate(outputs) if _is_inexact(y)]
    # The rule of a custom_vjp need not be linear, so it has to see all cotangents at once.
    is_joint = call.equation.primitive.name != "custom_jvp_call" and len(of) > 1
    for group in ([of] if is_joint else [[i] for i in of]) if moving else []:
        parts = [outputs[i] for i in group]
        y = _joined(parts).detach()
        (shape,) = graph.apply("Shape", [y], [("int64", (y.rank,))])
        g = y.like(0).op("Expand", shape, shape=y.shape)
        found = dict(
            zip(wrt, _gradients(call, inputs, wrt, group, _parted(g, parts)), strict=False)
        )
        pairs = [v for i in moving for v in (inputs[i], found.get(i))]
        y = y.op("CustomGradient", g, *pairs, shape=y.shape, domain=LINALG)
        for i, part in zip(group, _parted(y, parts), strict=True):
            results[i] = part
    return results


def _joined(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    dtype = jnp.result_type(*(y.dtype for y in parts))
    return concat([y.to(dtype).reshape([math.prod(y.shape)]) for y in parts], 0)


def _parted(joined: Value, like: Sequence[Value]) -> list[Value]:
    if len(like) == 1:
        return [joined]
    parts, end = [], 0
    for y in like:
        start, end = end, end + math.prod(y.shape)
        parts.append(joined.slice(0, start, end).reshape(y.shape).to(y.dtype))
    return parts


def _gradients(
    call: Call, inputs: Sequence[Value], wrt: list[int], of: list[int], cotangents: list[Value]
) -> list[Value]:
    """None at all if JAX has none, if they have no translation, or beyond the graph's order."""
    graph, equation = call.graph, call.equation
    if graph.order <= 0:
        return []
    variables = [core.Var(x.aval) for x in equation.invars]
    results = [core.Var(y.aval) for y in equation.outvars]
    alone = equation.replace(invars=variables, outvars=results)
    function = as_function(variables, [alone], [results[i] for i in of])

    def backward(xs: list[Any], gs: list[Any]) -> Any:
        def forward(*moved: Any) -> Any:
            return function(*(dict(enumerate(xs)) | dict(zip(wrt, moved, strict=True))).values())

        return jax.vjp(forward, *(xs[i] for i in wrt))[1](gs)

    order, graph.order = graph.order, graph.order - 1
    try:
        jaxpr = jax.make_jaxpr(backward)([x.aval for x in variables], [results[i].aval for i in of])
        return [
            dx.conj() for dx in translate(graph, jaxpr, [*inputs, *(g.conj() for g in cotangents)])
        ]
    except (NotImplementedError, TypeError, ValueError, jax.errors.UnexpectedTracerError):
        return []
    finally:
        graph.order = order


@rule("cofactor")
def _inner_model(call: Call, *inputs: Value) -> list[Value]:
    """A call of `jit` or of cofactor.linalg, as a function that the runtime inlines."""
    graph = call.graph
    inner = onnx.load_from_string(call["computation"].graph(graph.order).serialize(False)).graph
    weights = [helper.make_node("Constant", [], [w.name], value=w) for w in inner.initializer]
    ports = [x.name for x in inner.input], [y.name for y in inner.output]
    name = f"Model{len(graph.functions)}"
    graph.functions.append(
        helper.make_function(LOCAL, name, *ports, [*weights, *inner.node], OPSETS)
    )
    return graph.apply(name, inputs, call.kinds, domain=LOCAL)
