"""The JAX primitive that runs a graph. Its derivatives and batches are the runtime's transforms."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from cofactor import _core

Positions = tuple[int, ...]


class Computation:
    """A graph, and the types of its results.

    `build(n)` makes the graph so that it can be differentiated n more times. It is called only when
    needed, so reverse mode never makes the graph of forward mode, which JAX traces first.
    """

    def __init__(self, build: Callable[[int], _core.Graph], avals: Sequence[Any]) -> None:
        self.graph = functools.cache(build)
        self.avals = list(avals)
        self.tangent_of: tuple[Computation, Positions, Positions] | None = None
        self._derived: dict[Hashable, Computation] = {}

    def __call__(self, *operands: Any) -> Any:
        return _run_p.bind(*operands, computation=self)

    def __repr__(self) -> str:
        return "Computation"

    @functools.cached_property
    def compiled(self) -> Any:
        return jax.jit(lambda *operands: self(*operands))

    def derivative(
        self, mode: str, wrt: Positions, of: Positions, avals: Sequence[Any]
    ) -> Computation:
        """From the inputs and then the tangents ("jvp") or cotangents ("gradient"), to `avals`."""

        def build(order: int) -> _core.Graph:
            graph = self.graph(order + 1)
            inputs, outputs = graph.inputs(), graph.outputs()
            names = [inputs[i][0] for i in wrt], [outputs[i][0] for i in of]
            derived: _core.Graph = getattr(graph, mode)(*names, f"_{mode}#{len(inputs)}")
            return derived.with_last_outputs(len(avals))

        return self._derived.setdefault((mode, wrt, of), Computation(build, avals))

    def batched(self, shared: Positions, size: int) -> Computation:
        def build(order: int) -> _core.Graph:
            graph = self.graph(order)
            inputs = graph.inputs()
            depth = max(len(shape or ()) for _, _, shape, _ in graph.outputs())
            return graph.vmap([inputs[i][0] for i in shared], f"batch{depth}")

        avals = [jax.core.ShapedArray((size, *y.shape), y.dtype, y.weak_type) for y in self.avals]
        return self._derived.setdefault((shared, size), Computation(build, avals))


def _run_now(*operands: Any, computation: Computation) -> Any:
    with jax.disable_jit(False):
        return computation.compiled(*operands)


def _lower(context: Any, *operands: Any, computation: Computation) -> Any:
    model = computation.graph(0).serialize(False)
    digest = hashlib.sha256(model).hexdigest()
    context.module_context.add_keepalive(_core.XlaSessions.of(digest))
    return jax.ffi.ffi_lowering("cofactor")(context, *operands, digest=digest, model=model)


def _jvp(primals: Any, tangents: Any, *, computation: Computation) -> tuple[Any, list[Any]]:
    avals = [aval.to_tangent_aval() for aval in computation.avals]
    wrt = tuple(
        i for i, t in enumerate(tangents) if type(t) is not ad.Zero and t.dtype != jax.dtypes.float0
    )
    of = tuple(i for i, aval in enumerate(avals) if aval.dtype != jax.dtypes.float0)
    found: dict[int, Any] = {}
    if wrt and of:
        linear = computation.derivative("jvp", wrt, of, [avals[i] for i in of])
        linear.tangent_of = computation, wrt, of
        found = dict(zip(of, linear(*primals, *(tangents[i] for i in wrt)), strict=True))
    return computation(*primals), [found.get(i, ad.Zero(aval)) for i, aval in enumerate(avals)]


def _transpose(cotangents: Any, *operands: Any, computation: Computation) -> list[Any]:
    """The transpose of a linear map is its gradient anywhere, and that of a tangent is the gradient
    of what it is the tangent of. JAX's cotangents are the conjugates of the runtime's."""
    linear = tuple(i for i, x in enumerate(operands) if ad.is_undefined_primal(x))
    given = tuple(i for i, g in enumerate(cotangents) if type(g) is not ad.Zero)
    if not given:
        return [None] * len(operands)
    wrt, of, point = linear, given, operands
    if computation.tangent_of and linear[0] >= len(operands) - len(computation.tangent_of[1]):
        computation, inputs, outputs = computation.tangent_of
        point = operands[: -len(inputs)]
        wrt, of = tuple(inputs[i - len(point)] for i in linear), tuple(outputs[i] for i in given)
    gradient = computation.derivative("gradient", wrt, of, [operands[i].aval for i in linear])
    results = gradient(
        *(ad.zeros_like_aval(x.aval) if ad.is_undefined_primal(x) else x for x in point),
        *(jnp.conj(cotangents[i]) for i in given),
    )
    found = dict(zip(linear, map(jnp.conj, results), strict=True))
    return [found.get(i) for i in range(len(operands))]


def _batch(axis: Any, operands: Any, dims: Any, *, computation: Computation) -> tuple[Any, Any]:
    shared = tuple(i for i, dim in enumerate(dims) if dim is None)
    if len(shared) == len(operands):
        return computation(*operands), [None] * len(computation.avals)
    moved = [x if d is None else jnp.moveaxis(x, d, 0) for x, d in zip(operands, dims, strict=True)]
    return computation.batched(shared, axis.size)(*moved), [0] * len(computation.avals)


_run_p = core.Primitive("cofactor")
_run_p.multiple_results = True
_run_p.def_impl(_run_now)
_run_p.def_abstract_eval(lambda *_, computation: computation.avals)
ad.primitive_jvps[_run_p] = _jvp
ad.primitive_transposes[_run_p] = _transpose
batching.fancy_primitive_batchers[_run_p] = _batch
mlir.register_lowering(_run_p, _lower)
jax.ffi.register_ffi_target("cofactor", _core.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target("cofactor", _core.xla_handler(True), platform="CUDA")
