"""The functions of cofactor.linalg, when an argument is a tensor."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from cofactor.linalg._eager import BUILDERS, Kind, as_array, program_for
from cofactor.torch._autograd import LinAlgError, as_tensor, run, widened


def call(builder: int, operands: Sequence[Any], keywords: dict[str, Hashable]) -> list[Tensor]:
    """`builder` is a position in BUILDERS."""
    tensors = [x if isinstance(x, Tensor) else as_tensor(as_array(x)) for x in operands]
    if torch._C._is_any_autocast_enabled():
        tensors = [widened(x, torch.float32) for x in tensors]
    kinds: list[Kind] = [(x.dtype, x.ndim, x.get_device() if x.is_cuda else None) for x in tensors]
    try:
        return run(program_for(BUILDERS[builder], *kinds, **keywords), tensors)
    except ValueError as error:
        raise LinAlgError(*error.args) from None  # as NumPy does for a wrong shape
