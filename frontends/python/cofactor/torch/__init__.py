"""From PyTorch to Cofactor with `export`, and back with `wrap` and `linalg`."""

from cofactor.torch import _operator, linalg  # noqa: F401
from cofactor.torch._least_squares import LeastSquaresResult, least_squares
from cofactor.torch._wrap import wrap
from cofactor.torch.exporter import Exported, ExportError, export

__all__ = [
    "ExportError",
    "Exported",
    "LeastSquaresResult",
    "export",
    "least_squares",
    "linalg",
    "wrap",
]
