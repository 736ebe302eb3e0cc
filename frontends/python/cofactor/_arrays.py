"""Passes arrays between their libraries and Cofactor, with no copy if they are dense."""

import functools
import importlib
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cofactor import _core

# Of NumPy, PyTorch or CuPy, none of which has to be installed for the others' sake.
Array: TypeAlias = Any

_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's numbers for ordinary and managed memory
# DLPack's number for CUDA's default stream, whose work every run follows.
_DEFAULT_STREAM = 1


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # which teaches NumPy that name
    return np.dtype(name)


def cuda_index(array: Array) -> int | None:
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _CUDA_DEVICE_TYPES else None


def _view_on_gpu(array: Array) -> _core.Tensor:
    """Also makes the default stream wait for the library's current one."""
    return _core.from_dlpack(array.__dlpack__(stream=_DEFAULT_STREAM))


def _keep_until_idle(tensor: _core.Tensor, stream: Any) -> None:
    """A library drops an array while its work on it is still queued. Our pool must not reuse it."""
    weakref.finalize(tensor, stream.synchronize)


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


class Dlpack(NumPy):
    """Any other library that has DLPack."""

    def take(self, array: Array) -> _core.Tensor:
        if cuda_index(array) is None:
            return super().take(np.from_dlpack(array))
        return _view_on_gpu(array)

    def give(self, tensor: _core.Tensor) -> Array:
        return super().give(tensor) if tensor.is_cpu else tensor.to_dlpack()


class CuPy(NumPy):
    def __init__(self) -> None:
        self._cupy = importlib.import_module("cupy")

    def take(self, array: Array) -> _core.Tensor:
        with array.device:
            return _view_on_gpu(self._cupy.asarray(array, order="C"))

    def give(self, tensor: _core.Tensor) -> Array:
        if tensor.is_cpu:
            return super().give(tensor)
        view = tensor.to_dlpack()
        with self._cupy.cuda.Device(cuda_index(view)):
            _keep_until_idle(tensor, self._cupy.cuda.get_current_stream())
            return self._cupy.from_dlpack(view)


class PyTorch(NumPy):
    def __init__(self) -> None:
        self._torch = importlib.import_module("torch")

    def take(self, array: Array) -> _core.Tensor:
        # Conjugation and negation may be mere flags, which DLPack does not carry.
        dense = array.detach().resolve_conj().resolve_neg().contiguous()
        if not dense.is_cuda or self._on_default_stream(dense):
            return _core.from_dlpack(self._torch.utils.dlpack.to_dlpack(dense))
        with self._torch.cuda.device(dense.device):
            return _view_on_gpu(dense)

    def give(self, tensor: _core.Tensor) -> Array:
        # A capsule spares the exchange of streams, and a run has ended when it returns.
        array = self._torch.from_dlpack(tensor.to_dlpack().__dlpack__())
        if array.is_cuda and not self._on_default_stream(array):
            _keep_until_idle(tensor, self._torch.cuda.current_stream(array.device))
        return array

    def _on_default_stream(self, array: Array) -> bool:
        """Runs and our pool follow that stream's work by themselves."""
        return bool(self._torch.accelerator.current_stream(array.get_device()).stream_id == 0)


NUMPY = NumPy()


def _find_library(kind: type) -> NumPy:
    if issubclass(kind, np.ndarray | np.generic) or not hasattr(kind, "__dlpack__"):
        return NUMPY
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return PyTorch() if "torch" in packages else CuPy() if "cupy" in packages else Dlpack()


library_of: Callable[[type], NumPy] = functools.cache(_find_library)
