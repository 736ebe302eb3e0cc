"""Passes arrays between their libraries and Cofactor, with no copy if they are dense."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cofactor import _core

# Of NumPy, PyTorch or CuPy, none of which has to be installed for the others' sake.
Array: TypeAlias = Any

_LITERALS = frozenset({list, tuple, bool, int, float, complex})
_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's numbers for ordinary and managed memory
# DLPack's number for CUDA's default stream, whose work every run follows.
_DEFAULT_STREAM = 1


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # which teaches NumPy that name
    return np.dtype(name)


def read_literal(given: Array, dtype: str) -> Array:
    """A list or a number as an array of `dtype`, unless that would drop fractions or imaginary
    parts. An array stays as it is."""
    if type(given) not in _LITERALS:
        return given
    array, wanted = np.asarray(given), numpy_dtype(dtype)
    fits = array.dtype.kind in "biu" or np.can_cast(array.dtype, wanted, "same_kind")
    return np.asarray(given, wanted) if fits or array.size == 0 else array


def cuda_index(array: Array) -> int | None:
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _CUDA_DEVICE_TYPES else None


def _view_on_gpu(array: Array) -> _core.Tensor:
    """Also makes the default stream wait for the library's current one."""
    return _core.from_dlpack(array.__dlpack__(stream=_DEFAULT_STREAM))


class NumPy:
    """The library of NumPy's arrays, and of whatever NumPy makes arrays of."""

    def take(self, array: Array) -> _core.Tensor:
        dense = np.asarray(array, order="C")
        if dense.dtype.isbuiltin == 1:
            return _core.from_dlpack(dense)
        if dense.dtype.name == "bfloat16":  # which NumPy's DLPack lacks
            return _core.from_dlpack(dense.view(np.uint16)).bits_as_bfloat16()
        return _core.from_dlpack(dense.astype(dense.dtype.newbyteorder("="), copy=False))

    def give(self, tensor: _core.Tensor) -> Array:
        if tensor.dtype == "bfloat16":
            return self.give(tensor.bfloat16_as_bits()).view(numpy_dtype("bfloat16"))
        return np.from_dlpack(tensor.to_dlpack())

    # For a library that knows which streams use its memory on a GPU: a function of the type, the
    # shape and the GPU, which makes an array for a run to write.
    empty: Callable[[str, list[int], int], Array] | None = None


class Dlpack(NumPy):
    """Any other library that has DLPack."""

    def take(self, array: Array) -> _core.Tensor:
        if cuda_index(array) is None:
            return super().take(np.from_dlpack(array))
        return _view_on_gpu(array)

    def give(self, tensor: _core.Tensor) -> Array:
        return super().give(tensor) if tensor.is_cpu else tensor.released_when_idle().to_dlpack()


class CuPy(NumPy):
    def __init__(self) -> None:
        self._cupy = importlib.import_module("cupy")
        self.empty = self._empty

    def take(self, array: Array) -> _core.Tensor:
        with array.device:
            return _view_on_gpu(self._cupy.asarray(array, order="C"))

    def give(self, tensor: _core.Tensor) -> Array:
        if tensor.is_cpu:
            return super().give(tensor)
        view = tensor.released_when_idle().to_dlpack()
        with self._cupy.cuda.Device(cuda_index(view)):
            return self._cupy.from_dlpack(view)

    def _empty(self, dtype: str, shape: list[int], gpu: int) -> Array:
        with self._cupy.cuda.Device(gpu):
            return self._cupy.empty(shape, numpy_dtype(dtype))


class PyTorch(NumPy):
    def __init__(self) -> None:
        self._torch = importlib.import_module("torch")
        self.empty = self._empty

    def take(self, array: Array) -> _core.Tensor:
        # Conjugation, negation and being all zeros may be mere flags, which DLPack does not carry.
        if array._is_zerotensor():
            array = self._torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        dense = array.detach().resolve_conj().resolve_neg().contiguous()
        if not dense.is_cuda or self._on_default_stream(dense):
            return _core.from_dlpack(self._torch.utils.dlpack.to_dlpack(dense))
        with self._torch.cuda.device(dense.device):
            return _view_on_gpu(dense)

    def give(self, tensor: _core.Tensor) -> Array:
        # A capsule spares the exchange of streams, and a run has ended when it returns.
        kept = tensor if tensor.is_cpu else tensor.released_when_idle()
        return self._torch.from_dlpack(kept.to_dlpack().__dlpack__())

    def _empty(self, dtype: str, shape: list[int], gpu: int) -> Array:
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=f"cuda:{gpu}")

    def _on_default_stream(self, array: Array) -> bool:
        """Runs follow that stream's work by themselves."""
        return bool(self._torch.accelerator.current_stream(array.get_device()).stream_id == 0)


NUMPY = NumPy()


def _find_library(kind: type) -> NumPy:
    if issubclass(kind, np.ndarray | np.generic) or not hasattr(kind, "__dlpack__"):
        return NUMPY
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return PyTorch() if "torch" in packages else CuPy() if "cupy" in packages else Dlpack()


library_of: Callable[[type], NumPy] = functools.cache(_find_library)
