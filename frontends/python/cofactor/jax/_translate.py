"""Translates a jaxpr, equation by equation, with a rule for each primitive."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core, source_info_util

from cofactor.jax._graph import Graph, Kind, Value, concat

Rule = TypeVar("Rule", bound=Callable[..., Any])
_RULES: dict[str, Callable[..., Value | Sequence[Value]]] = {}
_TYPES = {"bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"}
_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class ExportError(NotImplementedError):
    """The function does something that has no translation."""


class UnsupportedError(Exception):
    """A rule's reason to refuse, which gets the primitive and the line added."""


def is_key(x: Any) -> bool:
    return bool(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))


def kind_of(aval: Any) -> Kind:
    """A random key is one uint64, so that the rules which move data need not know about keys."""
    name = str(getattr(aval, "dtype", aval))
    if name not in _TYPES and name != "key<fry>":
        raise UnsupportedError(f"the type {name} is not supported")
    return np.dtype(np.uint64 if is_key(aval) else aval.dtype), tuple(aval.shape)


def key_of_words(words: Value) -> Value:
    high, low = (words.to(np.uint64).slice(words.rank - 1, i, i + 1) for i in (0, 1))
    return (high * 2**32 + low).reshape(words.shape[:-1])


def words_of_key(key: Value) -> Value:
    column = key.reshape([*key.shape, 1])
    return concat([column / 2**32, column], key.rank).to(np.uint32)


@dataclass(frozen=True)
class Call:
    """An equation, as its rule sees it."""

    graph: Graph
    equation: Any

    def __getitem__(self, parameter: str) -> Any:
        return self.equation.params[parameter]

    @property
    def kinds(self) -> list[Kind]:
        return [kind_of(y.aval) for y in self.equation.outvars]

    @property
    def dtype(self) -> Any:
        return self.kinds[0][0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.kinds[0][1]

    def inline(self, function: Callable[..., Any], *inputs: Value) -> list[Value]:
        """Translates a function that is written in JAX."""
        examples = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
        return translate(self.graph, jax.make_jaxpr(function)(*examples), inputs)


def rule(*primitives: str) -> Callable[[Rule], Rule]:
    """Registers a function of a Call and the operands. Its results are cast to the right types."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def composite(*primitives: str) -> Callable[[Rule], Rule]:
    """The same for a function of JAX's arrays, which uses simpler primitives."""

    def register(function: Rule) -> Rule:
        rule(*primitives)(lambda call, *xs: call.inline(lambda *ys: function(call, *ys), *xs))
        return function

    return register


def constant(graph: Graph, given: Any, aval: Any) -> Value:
    if isinstance(given, jax.core.Tracer):
        raise UnsupportedError("it closes over a value that is being traced")
    dtype, shape = kind_of(aval)
    if is_key(aval):
        with jax.ensure_compile_time_eval():
            return key_of_words(graph.constant(jax.random.key_data(given)))
    return graph.constant(np.asarray(given).astype(dtype).reshape(shape))


def is_literal(variable: Any) -> bool:
    return isinstance(variable, core.Literal)


def live_equations(equations: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    needed, live = {y for y in results if not is_literal(y)}, []
    for equation in reversed(equations):
        if equation.effects or not needed.isdisjoint(equation.outvars):
            needed.update(x for x in equation.invars if not is_literal(x))
            live.append(equation)
    return live[::-1]


def as_function(inputs: Sequence[Any], equations: Sequence[Any], results: Sequence[Any]) -> Any:
    """Some equations, as a function that JAX can transform."""
    debug_info = jax.make_jaxpr(lambda: ())().jaxpr.debug_info.with_unknown_names()
    jaxpr = core.Jaxpr([], inputs, results, equations, debug_info=debug_info)
    return core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, []))


def translate(graph: Graph, program: Any, inputs: Sequence[Value]) -> list[Value]:
    """The results of a jaxpr, which may be closed."""
    jaxpr, given = getattr(program, "jaxpr", program), getattr(program, "consts", [])
    values = {v: constant(graph, x, v.aval) for v, x in zip(jaxpr.constvars, given, strict=True)}
    values.update(zip(jaxpr.invars, inputs, strict=True))
    return evaluate(graph, jaxpr.eqns, values, jaxpr.outvars)


def evaluate(
    graph: Graph, equations: Sequence[Any], values: dict[Any, Value], results: Sequence[Any]
) -> list[Value]:
    def read(variable: Any) -> Value:
        if is_literal(variable):
            return constant(graph, variable.val, variable.aval)
        return values[variable]

    outer = graph.label
    for equation in live_equations(equations, results):
        name, line = equation.primitive.name, source_info_util.summarize(equation.source_info)
        graph.label = f"{name} at {os.path.basename(line)}" if line else f"{name} in {outer}"
        try:
            outputs = _apply(Call(graph, equation), [*map(read, equation.invars)])
        except UnsupportedError as reason:
            raise ExportError(
                f'cannot translate "{name}"{line and " at "}{line}: {reason}'
            ) from None
        except ExportError as error:  # JAX caches inner jaxprs, with the lines of their first use
            if line in str(error):
                raise
            raise ExportError(f"{error}\n  called at {line}") from None
        values.update(zip(equation.outvars, outputs, strict=True))
    graph.label = outer
    return [*map(read, results)]


def _apply(call: Call, inputs: Sequence[Value]) -> list[Value]:
    name = call.equation.primitive.name
    if name not in _RULES:
        raise UnsupportedError("this primitive has no rule")
    if all(0 in shape for _, shape in call.kinds) and not call.equation.effects:
        return [call.graph.constant(np.zeros(shape, dtype)) for dtype, shape in call.kinds]
    results = _RULES[name](call, *inputs)
    outputs = [results] if isinstance(results, Value) else results
    if [y.shape for y in outputs] != [shape for _, shape in call.kinds]:
        raise UnsupportedError("its rule does not cover this form")
    return [y.to(dtype) for y, (dtype, _) in zip(outputs, call.kinds, strict=True)]
