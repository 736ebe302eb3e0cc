"""Runs JAX functions in Cofactor with `jit`, and writes them as models with `export`."""

from cofactor.jax._api import export, jit
from cofactor.jax._translate import ExportError

__all__ = ["ExportError", "export", "jit"]
