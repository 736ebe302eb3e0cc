"""The rules for JAX's primitives, which register themselves on import."""

from . import arrays, calls, control, elementwise, functions, index, linalg, random, signal, special

__all__ = [
    "arrays",
    "calls",
    "control",
    "elementwise",
    "functions",
    "index",
    "linalg",
    "random",
    "signal",
    "special",
]
