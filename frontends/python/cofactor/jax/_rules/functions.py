"""Functions of JAX's library that are translated as a whole, not by their primitives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._graph import Value, where
from .._translate import Call, rule, translate
from .elementwise import at_most, below
from .linalg import matrix_node

_OPERATORS = {
    "inv": (jnp.linalg.inv, "Inverse"),
    "det": (jnp.linalg.det, "Det"),
    "slogdet": (jnp.linalg.slogdet, "Slogdet"),
    "expm": (jax.scipy.linalg.expm, "MatrixExp"),
}


def _is_call_of(call: Call, function: Callable[..., Any]) -> bool:
    """Its derivatives have its name too, and so may a user's function. So jaxprs are compared."""
    equations = jax.make_jaxpr(function)(*(x.aval for x in call.equation.invars)).eqns
    return [str(e.params.get("jaxpr")) for e in equations] == [str(call["jaxpr"])]


def _search(table: Value, queries: Value, precedes: Callable[[Value, Value], Value]) -> Value:
    """How many entries precede each query. JAX counts in uint32, which no GPU kernel takes."""

    def is_past(position: Value) -> Value:
        return precedes(table.op("Gather", position, shape=position.shape), queries)

    first, length = table.graph.constant(0, np.int64), table.shape[0]
    while length > 1:
        middle = first + length // 2
        first, length = where(is_past(middle), middle, first), length - length // 2
    return first + is_past(first).to(np.int64)


@rule("jit")
def _function(call: Call, *inputs: Value) -> Value | Sequence[Value]:
    name, shapes = call["name"], [x.shape for x in inputs]
    is_inexact = all(x.dtype.kind in "fc" for x in inputs)
    if name in _OPERATORS and len(inputs) == 1 and is_inexact:
        function, op = _OPERATORS[name]
        shape = shapes[0]
        for _ in range(len(shape) - 1 if shape[-1:] == shape[-2:-1] else 0):
            if _is_call_of(call, function):
                return matrix_node(op, list(inputs), call.kinds)
            function = jax.vmap(function)
    if name == "searchsorted" and len(inputs) == 2 and len(shapes[0]) == 1 and shapes[0][0]:
        table, queries = inputs
        for side, precedes in ("left", below), ("right", at_most):
            search = functools.partial(jnp.searchsorted, side=side)
            if (
                table.dtype == queries.dtype
                and table.dtype.kind in "fi"
                and _is_call_of(call, search)
            ):
                return _search(table, queries, precedes)
    return translate(call.graph, call["jaxpr"], inputs)
