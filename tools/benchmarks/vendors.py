"""Routines made for batches of small matrices. They pivot, and get a ratio of their own.

LAPACK's conventions make each see the transpose of a row-major matrix, so a solve is transposed.
Those that work in place copy their input first, as a caller that keeps it would.
"""

import ctypes
import importlib.metadata
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from .row import Inputs, NotOfferedError, Prepared
from .runners import built, on_torch

if TYPE_CHECKING:
    from .operators import OperatorRow


def _check_offered(row: "OperatorRow", on_this_device: bool) -> None:
    if not on_this_device or row.op not in ("Inverse", "Solve") or row.count is not None:
        raise NotOfferedError


def _blas_letter(row: "OperatorRow") -> str:
    return {"float32": "s", "float64": "d", "complex64": "c"}[row.dtype]


def _address(tensor: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def _with_buffers(inputs: Inputs, device: str, make: Callable[..., Callable[[], Any]]) -> Prepared:
    """make(factors, pivots, info, result) gives what factors a copy of A and finds the result."""
    import torch

    count, n, _ = inputs["a"].shape
    factors, result = (
        torch.tensor(inputs.get(name, inputs["a"]), device=device) for name in ("a", "b")
    )
    pivots, info = torch.empty((2, count, n), dtype=torch.int32, device=device)
    compute = make(factors, pivots, info, result)

    def run(*given: Any) -> Any:
        for buffer, values in zip((factors, result), given, strict=False):
            buffer.copy_(values)
        compute()
        return result

    return on_torch(run, inputs, device)


def cublas(row: "OperatorRow", inputs: Inputs, device: str) -> Prepared:
    _check_offered(row, device == "cuda")
    import torch

    handle = ctypes.c_void_p(torch.cuda.current_blas_handle())
    library = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.split('.')[0]}")
    count, n, _ = inputs["a"].shape

    def call(name: str, *arguments: Any) -> None:
        getattr(library, f"cublas{_blas_letter(row).upper()}{name}Batched")(handle, *arguments)

    def make(factors: Any, pivots: Any, info: Any, result: Any) -> Callable[[], None]:
        items = torch.arange(count, device=device)
        pointers = [x.data_ptr() + x[0].nbytes * items for x in (factors, result)]

        def compute() -> None:
            a, x, p, status = map(_address, (*pointers, pivots, info))
            call("getrf", n, a, n, p, status, count)
            if row.op == "Inverse":
                call("getri", n, a, n, p, x, n, status, count)
            else:
                call("getrs", 1, n, 1, a, n, p, x, n, ctypes.byref(ctypes.c_int()), count)

        return compute

    prepared = _with_buffers(inputs, device, make)
    return Prepared(f"of CUDA {torch.version.cuda}", prepared.run, prepared.fetch)


def mkl(row: "OperatorRow", inputs: Inputs, device: str) -> Prepared:
    _check_offered(row, device == "cpu")
    package = importlib.metadata.distribution("mkl")
    path = next(file for file in package.files or [] if file.name.startswith("libmkl_rt.so"))
    os.environ["MKL_THREADING_LAYER"] = "GNU"  # the threads that PyTorch has already
    library = ctypes.CDLL(str(path.locate()))
    count, n, _ = inputs["a"].shape

    def call(name: str, *arguments: Any) -> None:
        by_reference = [ctypes.byref(ctypes.c_int(x)) if type(x) is int else x for x in arguments]
        getattr(library, f"{_blas_letter(row)}{name}_batch_strided")(*by_reference)

    def make(*buffers: Any) -> Callable[[], None]:
        def compute() -> None:
            a, pivots, info, x = map(_address, buffers)
            factors = (a, n, n * n, pivots, n)
            call("getrf", n, n, *factors, count, info)
            if row.op == "Inverse":
                call("getri_oop", n, *factors, x, n, n * n, count, info)
            else:
                call("getrs", b"T", n, 1, *factors, x, n, n, count, info)

        return compute

    prepared = _with_buffers(inputs, device, make)
    return Prepared(package.version, prepared.run, prepared.fetch)


def eigen(row: "OperatorRow", inputs: Inputs, device: str) -> Prepared:
    _check_offered(row, device == "cpu")
    library = ctypes.CDLL(str(built("lib/libeigen_batches.so")))
    result = np.empty_like(inputs.get("b", inputs["a"]))
    threads = len(os.sched_getaffinity(0))
    pool = ThreadPoolExecutor(threads)
    shares = [np.array_split(x, threads) for x in (inputs["a"], inputs.get("b", result), result)]

    def work(*share: Any) -> None:
        pointers = [ctypes.c_void_p(x.ctypes.data) for x in share]
        if not library.RunEigen(row.name.encode(), len(share[0]), *pointers):
            raise NotOfferedError

    def run() -> Any:
        list(pool.map(work, *shares))
        return result

    return Prepared(str(library.EigenVersion()), run)


VENDORS = {vendor.__name__: vendor for vendor in (cublas, mkl, eigen)}
