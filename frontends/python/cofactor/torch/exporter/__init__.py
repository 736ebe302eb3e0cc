"""Writes PyTorch code as ONNX files with the operators of cofactor.linalg.

torch.export traces the code to ATen operators, and each of those has a rule in `rules`. The
translation in torch.onnx is not used, since it takes complex tensors apart into pairs.
"""

from .errors import ExportError
from .export import Exported, export

__all__ = ["ExportError", "Exported", "export"]
