"""From PyTorch to Cofactor with `export`, and back with `wrap`."""

from cofactor.torch._wrap import wrap
from cofactor.torch.exporter import Exported, ExportError, export

__all__ = ["ExportError", "Exported", "export", "wrap"]
