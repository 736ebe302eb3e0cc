"""From PyTorch to Cofactor with `export`, and back with `wrap`."""

from cofactor.torch._wrap import wrap

__all__ = ["wrap"]
