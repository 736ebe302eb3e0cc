"""How each operator of a traced program becomes ONNX nodes. Importing a family registers it."""

from . import (
    control,
    creation,
    elementwise,
    index,
    linalg,
    nn,
    products,
    reduce,
    shape,
    signal,
    sizes,
    special,
)
from .registry import Call, find_rule

__all__ = [
    "Call",
    "control",
    "creation",
    "elementwise",
    "find_rule",
    "index",
    "linalg",
    "nn",
    "products",
    "reduce",
    "shape",
    "signal",
    "sizes",
    "special",
]
