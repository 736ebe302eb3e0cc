"""`export` and `jit`."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax

from cofactor._model import Model
from cofactor.jax import _rules  # noqa: F401
from cofactor.jax._graph import Graph, Value
from cofactor.jax._primitive import Computation
from cofactor.jax._translate import (
    ExportError,
    UnsupportedError,
    constant,
    evaluate,
    is_key,
    key_of_words,
    kind_of,
    words_of_key,
)

_LARGEST_CONSTANT = 4096  # in elements. `jit` passes larger ones in, so its models share them.


def _in_words(aval: Any) -> Any:
    """A random key enters and leaves a model as two uint32."""
    return jax.core.ShapedArray((*aval.shape, 2), "uint32") if is_key(aval) else aval


def _model_of(closed: Any, inputs: dict[Any, str], outputs: Sequence[str], order: int) -> Model:
    """`inputs` names variables of the jaxpr. Its other constants go into the graph."""
    graph, jaxpr = Graph(order), closed.jaxpr

    def declare(aval: Any, name: str) -> Value:
        kind_of(aval)  # which refuses keys of other generators
        return graph.variable(*kind_of(_in_words(aval)), name)

    def body() -> list[Value]:
        values = {v: key_of_words(x) if is_key(v.aval) else x for v, x in declared.items()}
        for v, x in zip(jaxpr.constvars, closed.consts, strict=True):
            if v not in values:
                values[v] = constant(graph, x, v.aval)
        results = zip(
            evaluate(graph, jaxpr.eqns, values, jaxpr.outvars), jaxpr.outvars, strict=True
        )
        return [words_of_key(y) if is_key(v.aval) else y for y, v in results]

    try:
        declared = {v: declare(v.aval, name) for v, name in inputs.items()}
        return Model(graph.model(graph.proto(list(declared.values()), body, outputs)))
    except (UnsupportedError, ValueError) as reason:  # the runtime's messages name the line
        raise ExportError(f"cannot translate the function: {reason}") from None


def _names(given: Sequence[str] | None, defaults: Sequence[str], what: str) -> list[str]:
    if given is None:
        return ["_".join(re.findall(r"\w+", name)) for name in defaults]
    if len(given) != len(defaults):
        raise ValueError(f"{what}_names has {len(given)} names for {len(defaults)} {what}s")
    return list(given)


def export(
    f: Callable[..., Any],
    args: Sequence[Any],
    path: str | os.PathLike[str] | None = None,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    derivatives: int = 2,
) -> Model:
    """The model of `f(*args)`, for the shapes and types of `args`. It is saved if there is a path.

    Each leaf of the arguments is an input, and each leaf of the result an output. Rules of
    `custom_jvp` and `custom_vjp` are written for up to `derivatives` derivatives.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"args is a tuple of f's arguments, not {type(args).__name__}")
    closed, result = jax.make_jaxpr(f, return_shape=True)(*args)
    leaves = jax.tree.leaves_with_path(result)
    if not leaves:
        raise ValueError("the function returns no array")
    variables = closed.jaxpr.invars
    arguments = closed.jaxpr.debug_info.arg_names or [f"input_{i}" for i in range(len(variables))]
    inputs = _names(input_names, arguments, "input")
    outputs = _names(
        output_names, [f"output{jax.tree_util.keystr(p)}" for p, _ in leaves], "output"
    )
    names = inputs + outputs
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f'two inputs or outputs are named "{repeated[0]}"')
    model = _model_of(closed, dict(zip(variables, inputs, strict=True)), outputs, derivatives)
    if path is not None:
        model.save(path)
    return model


def jit(f: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """As `jax.jit`, with its options, but the whole of `f` runs in Cofactor."""
    if f is None:
        return functools.partial(jit, **options)

    @functools.wraps(f)
    def run(*args: Any, **keywords: Any) -> Any:
        # The arguments that jax.jit traces become constants of this jaxpr, and the others vanish.
        closed, result = jax.make_jaxpr(lambda: f(*args, **keywords), return_shape=True)()
        return jax.tree.unflatten(jax.tree.structure(result), _run(closed))

    return jax.jit(run, **options)


def _run(closed: Any) -> list[Any]:
    constants = dict(zip(closed.jaxpr.constvars, closed.consts, strict=True))
    operands = {
        v: x
        for v, x in constants.items()
        if isinstance(x, jax.core.Tracer) or v.aval.size > _LARGEST_CONSTANT
    }
    # No tracer may outlive its trace.
    kept = [None if v in operands else x for v, x in constants.items()]
    closed = jax.extend.core.ClosedJaxpr(closed.jaxpr, kept)
    inputs = {v: f"x{i}" for i, v in enumerate(operands)}
    outputs = [f"y{i}" for i in range(len(closed.out_avals))]
    x64 = jax.config.jax_enable_x64

    def build(order: int) -> Any:
        with jax.enable_x64(x64):
            return _model_of(closed, inputs, outputs, order)._graph

    computation = Computation(build, [*map(_in_words, closed.out_avals)])
    computation.graph(0)  # which refuses now what it cannot translate
    results = computation(*(jax.random.key_data(x) if is_key(x) else x for x in operands.values()))
    return [
        jax.random.wrap_key_data(y, impl="threefry2x32") if is_key(aval) else y
        for y, aval in zip(results, closed.out_avals, strict=True)
    ]
