"""Passes arrays between their libraries and Cofactor, with no copy if they are dense."""

import abc
import contextlib
import functools
import importlib
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from cofactor import _core

# Of NumPy, PyTorch or CuPy, none of which has to be installed for the others' sake.
Array: TypeAlias = Any
# A stream of PyTorch or CuPy, anything with __cuda_stream__, or a cudaStream_t as an integer.
Stream: TypeAlias = Any

LITERALS = frozenset({list, tuple, bool, int, float, complex})
_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's numbers for ordinary and managed memory


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # which teaches NumPy that name
    return np.dtype(name)


def read_literal(given: Array, dtype: str) -> Array:
    """A list or a number as an array of `dtype`, unless that would drop fractions or imaginary
    parts. An array stays as it is."""
    if type(given) not in LITERALS:
        return given
    array, wanted = np.asarray(given), numpy_dtype(dtype)
    fits = array.dtype.kind in "biu" or np.can_cast(array.dtype, wanted, "same_kind")
    return np.asarray(given, wanted) if fits or array.size == 0 else array


def cuda_index(array: Array) -> int | None:
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _CUDA_DEVICE_TYPES else None


def stream_handle(stream: Stream) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle: Any = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    return operator.index(handle)


def _view_on_gpu(array: Array, stream: int) -> _core.Tensor:
    """Also makes `stream` wait for the library's current one. DLPack calls the default stream 1."""
    return _core.from_dlpack(array.__dlpack__(stream=stream or 1))


class NumPy:
    """The library of NumPy's arrays, and of whatever NumPy makes arrays of."""

    def take(self, array: Array, stream: int = 0) -> _core.Tensor:
        """For a run on `stream`. One that has none follows the default stream, which is 0."""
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


class WithStreams(NumPy, abc.ABC):
    """A library that has a current stream for each GPU, and knows which streams use its memory."""

    @abc.abstractmethod
    def empty(self, dtype: str, shape: list[int], gpu: int) -> Array: ...

    @abc.abstractmethod
    def current_stream(self, gpu: int) -> int: ...

    @abc.abstractmethod
    def on_stream(self, stream: int, gpu: int) -> contextlib.AbstractContextManager[Any]: ...


class Dlpack(NumPy):
    """Any other library that has DLPack."""

    def take(self, array: Array, stream: int = 0) -> _core.Tensor:
        if cuda_index(array) is not None:
            return _view_on_gpu(array, stream)
        if str(getattr(array, "dtype", "")).endswith("bfloat16"):  # which NumPy's DLPack lacks
            return _core.from_dlpack(array)
        return super().take(np.from_dlpack(array))

    def give(self, tensor: _core.Tensor) -> Array:
        return super().give(tensor) if tensor.is_cpu else tensor.released_when_idle().to_dlpack()


class CuPy(WithStreams):
    def __init__(self) -> None:
        self._cupy = importlib.import_module("cupy")

    def take(self, array: Array, stream: int = 0) -> _core.Tensor:
        with array.device:
            return _view_on_gpu(self._cupy.asarray(array, order="C"), stream)

    def give(self, tensor: _core.Tensor) -> Array:
        if tensor.is_cpu:
            return super().give(tensor)
        view = tensor.released_when_idle().to_dlpack()
        with self._cupy.cuda.Device(cuda_index(view)):
            return self._cupy.from_dlpack(view)

    def empty(self, dtype: str, shape: list[int], gpu: int) -> Array:
        with self._cupy.cuda.Device(gpu):
            return self._cupy.empty(shape, numpy_dtype(dtype))

    def current_stream(self, gpu: int) -> int:
        return int(self._cupy.cuda.get_current_stream(gpu).ptr)

    @contextlib.contextmanager
    def on_stream(self, stream: int, gpu: int) -> Iterator[None]:
        with self._cupy.cuda.Device(gpu), self._cupy.cuda.ExternalStream(stream, gpu):
            yield


class PyTorch(WithStreams):
    def __init__(self) -> None:
        self._torch = importlib.import_module("torch")
        self.runner = _core.TorchRunner()

    def take(self, array: Array, stream: int = 0) -> _core.Tensor:
        # Conjugation, negation and being all zeros may be mere flags, which DLPack does not carry.
        if array._is_zerotensor():
            array = self._torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        dense = array.detach().resolve_conj().resolve_neg().contiguous()
        if dense.is_cuda and dense.data_ptr() % (2 * dense.real.element_size()):
            dense = dense.clone()  # which aligns it, and does not wait
        if not dense.is_cuda or self.current_stream(dense.get_device()) == stream:
            return _core.from_dlpack(self._torch.utils.dlpack.to_dlpack(dense))
        with self._torch.cuda.device(dense.device):
            return _view_on_gpu(dense, stream)

    def give(self, tensor: _core.Tensor) -> Array:
        # A capsule spares the exchange of streams, and a run has ended when it returns.
        kept = tensor if tensor.is_cpu else tensor.released_when_idle()
        return self._torch.from_dlpack(kept.to_dlpack().__dlpack__())

    def empty(self, dtype: str, shape: list[int], gpu: int) -> Array:
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=f"cuda:{gpu}")

    def current_stream(self, gpu: int) -> int:
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def on_stream(self, stream: int, gpu: int) -> Any:
        cuda = self._torch.cuda
        return cuda.stream(cuda.ExternalStream(stream, gpu) if stream else cuda.default_stream(gpu))


NUMPY = NumPy()


def _find_library(kind: type) -> NumPy:
    if issubclass(kind, np.ndarray | np.generic) or not hasattr(kind, "__dlpack__"):
        return NUMPY
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return PyTorch() if "torch" in packages else CuPy() if "cupy" in packages else Dlpack()


library_of: Callable[[type], NumPy] = functools.cache(_find_library)
