"""The rules for JAX's primitives, which register themselves on import."""

from . import arrays, calls, control, elementwise, index, linalg, random, signal, special

__all__ = [
    "arrays",
    "calls",
    "control",
    "elementwise",
    "index",
    "linalg",
    "random",
    "signal",
    "special",
]
