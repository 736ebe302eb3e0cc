"""Runs and differentiates ONNX graphs with linear algebra in them."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from cofactor import linalg
from cofactor._core import LinAlgError, __version__, set_memory_limit
from cofactor._model import Model, ValueInfo
from cofactor._onnxruntime import for_onnxruntime, onnxruntime_library
from cofactor._session import Session
from cofactor._solvers import least_squares
from cofactor._transforms import grad, hessian, jacobian, jvp, vmap

if TYPE_CHECKING:
    from cofactor import backend as backend
    from cofactor import jax as jax
    from cofactor import torch as torch

__all__ = [
    "LinAlgError",
    "Model",
    "Session",
    "ValueInfo",
    "__version__",
    "for_onnxruntime",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "least_squares",
    "linalg",
    "onnxruntime_library",
    "set_memory_limit",
    "vmap",
]


def __getattr__(name: str) -> ModuleType:
    """Imports on first use the modules that need ONNX, JAX or PyTorch."""
    if name in ("backend", "jax", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
