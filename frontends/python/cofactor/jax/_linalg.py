"""Runs the graphs of cofactor.linalg on JAX's arrays and tracers."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from cofactor import _core
from cofactor._arrays import numpy_dtype
from cofactor.jax._primitive import Computation
from cofactor.linalg._eager import GraphFunction


def run(build: GraphFunction, operands: Sequence[Any], keywords: dict[str, Hashable]) -> list[Any]:
    arrays = [jnp.asarray(x) for x in operands]
    kinds = tuple((x.dtype.name, x.shape) for x in arrays)
    try:
        computation = _prepare(build, kinds, jax.config.jax_enable_x64, **keywords)
    except ValueError as error:
        raise _core.LinAlgError(*error.args) from None
    return list(computation(*arrays))


@functools.lru_cache(maxsize=128)
def _prepare(build: GraphFunction, kinds: Any, _x64: bool, /, **keywords: Hashable) -> Computation:
    """JAX has 64-bit types only if asked."""

    def body(inputs: list[_core.Value]) -> list[_core.Value]:
        return [
            _core.cast(y, jax.dtypes.canonicalize_dtype(numpy_dtype(y.dtype)).name)
            for y in build(*inputs, **keywords)
        ]

    ranks = [(dtype, len(shape)) for dtype, shape in kinds]
    graph = _core.trace(build.__name__.lstrip("_"), body, ranks)
    outputs = graph.outputs_for([shape for _, shape in kinds])
    avals = [jax.core.ShapedArray(shape, numpy_dtype(dtype)) for _, dtype, shape, _ in outputs]
    return Computation(lambda _: graph, avals)
