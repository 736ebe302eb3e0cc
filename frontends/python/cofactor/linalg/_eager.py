"""Turns functions that build graphs into functions on arrays."""

import functools
import importlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from cofactor import _core
from cofactor._arrays import NUMPY, Array, CuPy, PyTorch, cuda_index, library_of
from cofactor._core import LinAlgError, Value
from cofactor._program import Options, Program

GraphFunction = Callable[..., Sequence[Value]]
_Kind = tuple[type, Any, int, int | None]  # the class, the element type, the rank and the GPU
_Runner = Callable[[list[Array]], list[Array]]


def as_array(x: Any) -> Array:
    library = library_of(type(x))
    if isinstance(library, PyTorch | CuPy):
        return x
    return np.asarray(x) if library is NUMPY else np.from_dlpack(x, device="cpu")


def eager(build: GraphFunction) -> Callable[..., list[Array]]:
    """The positional arguments become the graph's inputs. Keywords are fixed in the graph.

    There is a graph for each choice of keywords, element types, ranks and devices.
    """

    def call(*operands: Any, **keywords: Hashable) -> list[Array]:
        arrays = []
        kinds: list[_Kind] = []
        for operand in operands:
            if type(operand) is np.ndarray:
                kinds.append((np.ndarray, operand.dtype, operand.ndim, None))
            else:
                operand = as_array(operand)
                kinds.append((type(operand), operand.dtype, operand.ndim, cuda_index(operand)))
            arrays.append(operand)
        try:
            return _prepare(build, *kinds, **keywords)(arrays)
        except ValueError as error:
            raise LinAlgError(*error.args) from None  # as NumPy does for a wrong shape

    return call


@functools.lru_cache(maxsize=128)
def _prepare(build: GraphFunction, /, *kinds: _Kind, **keywords: Hashable) -> _Runner:
    classes, dtypes, ranks, gpus = zip(*kinds, strict=True)
    names = [getattr(dtype, "name", str(dtype)).removeprefix("torch.") for dtype in dtypes]
    graph = _core.trace(
        build.__name__.lstrip("_"),
        lambda inputs: build(*inputs, **keywords),
        list(zip(names, ranks, strict=True)),
    )
    device = next((f"cuda:{index}" for index in gpus if index is not None), "cpu")
    program = Program(graph, Options(device, keep_workspace=False))
    if any(isinstance(library_of(kind), PyTorch) for kind in classes):
        autograd = importlib.import_module("cofactor.torch._autograd")
        return functools.partial(autograd.run_differentiably, program)
    is_plain = device == "cpu" and all(dtype.isbuiltin == 1 for dtype in dtypes)
    run: _Runner = program.session.run_on_numpy if is_plain else program.run
    if any(shape == [] for _, _, shape, _ in graph.outputs()):
        return lambda arrays: [output[()] for output in run(arrays)]  # NumPy's scalars
    return run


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
