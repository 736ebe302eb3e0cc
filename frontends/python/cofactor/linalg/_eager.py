"""Turns functions that build graphs into functions on arrays."""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cofactor import _core
from cofactor._arrays import NUMPY, Array, CuPy, cuda_index, library_of
from cofactor._core import LinAlgError, Value
from cofactor._program import Options, Program

GraphFunction = Callable[..., Sequence[Value]]
Kind = tuple[Any, int, int | None]  # the element type, the rank and the GPU

# All that `eager` was given. A graph of PyTorch's can hold a position here, but no function.
BUILDERS: list[GraphFunction] = []


def is_of_torch(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_of_jax(x: Any) -> bool:
    return "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array)


def as_array(x: Any) -> Array:
    if is_of_torch(x) or is_of_jax(x):
        return x
    library = library_of(type(x))
    if isinstance(library, CuPy):
        return x
    return np.asarray(x) if library is NUMPY else np.from_dlpack(x, device="cpu")


def eager(build: GraphFunction) -> Callable[..., list[Array]]:
    """The positional arguments become the graph's inputs. Keywords are fixed in the graph.

    There is a graph for each choice of keywords, element types, ranks and devices.
    """
    builder = len(BUILDERS)
    BUILDERS.append(build)

    def call(*operands: Any, **keywords: Hashable) -> list[Array]:
        arrays = []
        kinds: list[Kind] = []
        for operand in operands:
            if type(operand) is np.ndarray:
                kinds.append((operand.dtype, operand.ndim, None))
            elif is_of_torch(operand):
                return _call_in_torch(builder, operands, keywords)
            elif is_of_jax(operand):
                from cofactor.jax._linalg import run

                return run(build, operands, keywords)
            else:
                operand = as_array(operand)
                kinds.append((operand.dtype, operand.ndim, cuda_index(operand)))
            arrays.append(operand)
        try:
            return _prepare(build, *kinds, **keywords)(arrays)
        except ValueError as error:
            raise LinAlgError(*error.args) from None  # as NumPy does for a wrong shape

    return call


def _call_in_torch(builder: int, *arguments: Any) -> list[Array]:
    if sys.modules["torch"].compiler.is_dynamo_compiling():
        from cofactor.torch._dynamo import call
    else:
        from cofactor.torch._eager import call
    return list(call(builder, *arguments))


@functools.lru_cache(maxsize=128)
def program_for(build: GraphFunction, /, *kinds: Kind, **keywords: Hashable) -> Program:
    dtypes, ranks, gpus = zip(*kinds, strict=True)
    names = [getattr(dtype, "name", str(dtype)).removeprefix("torch.") for dtype in dtypes]
    graph = _core.trace(
        build.__name__.lstrip("_"),
        lambda inputs: build(*inputs, **keywords),
        list(zip(names, ranks, strict=True)),
    )
    device = next((f"cuda:{index}" for index in gpus if index is not None), "cpu")
    return Program(graph, Options(device, keep_workspace=False))


@functools.lru_cache(maxsize=128)
def _prepare(
    build: GraphFunction, /, *kinds: Kind, **keywords: Hashable
) -> Callable[[list[Array]], list[Array]]:
    program = program_for(build, *kinds, **keywords)
    if any(shape == [] for _, _, shape, _ in program.graph.outputs()):
        return lambda arrays: [output[()] for output in program.run(arrays)]  # NumPy's scalars
    return program.run


def normalized_axes(axes: int | Sequence[int], rank: int) -> tuple[int, ...]:
    return normalize_axis_tuple(axes, rank)


# What torch.compiler.assume_constant_result sets, without importing PyTorch.
vars(normalized_axes)["_dynamo_marked_constant"] = True


def node(op: str, *inputs: Value, check: bool = False, **attributes: int) -> list[Value]:
    return _core.apply(op, inputs, {key: int(value) for key, value in attributes.items()}, check)


def is_integral(x: Value) -> bool:
    return "int" in x.dtype or x.dtype == "bool"


def promoted(*values: Value) -> list[Value]:
    """The values in their common type, by NumPy's rules. Beside others, bfloat16 is float32."""
    names = {value.dtype for value in values}
    if len(names) == 1:
        return list(values)
    common = np.result_type(*(name.replace("bfloat16", "float32") for name in names))
    return [_core.cast(value, common.name) for value in values]


def inexact(*values: Value) -> list[Value]:
    """The same, with integers taken as float64."""
    return promoted(*(_core.cast(x, "float64") if is_integral(x) else x for x in values))


def in_products(compute: Callable[..., Value], *values: Value) -> Value:
    """`compute` of the values in their common type. Narrow integers and bool go through int64."""
    operands = promoted(*values)
    dtype = operands[0].dtype
    if not dtype.endswith(("int8", "int16", "bool")):
        return compute(*operands)
    return _core.cast(compute(*(_core.cast(x, "int64") for x in operands)), dtype)


def hermitian_from_lower(a: Value) -> Value:
    """The matrix that NumPy's `hermitian=True` means: only its lower triangle is read."""
    (lower,) = node("Trilu", a, upper=False)
    (diagonal,) = node("Trilu", lower)
    (below,) = node("Sub", lower, diagonal)
    (both,) = node("Add", below, _core.conj(_core.matrix_transpose(below)))
    return node("Add", both, _core.cast(node("Real", diagonal)[0], a.dtype))[0]
