"""Calls the models of rivals/by_hand.h, on the inputs of their PyTorch twins."""

import ctypes
from typing import Any

import torch

from .row import Inputs, Prepared
from .runners import built


class _Arguments(ctypes.Structure):
    _fields_ = (
        ("inputs", ctypes.c_void_p * 8),
        ("outputs", ctypes.c_void_p * 4),
        ("batch", ctypes.c_long),
        ("steps", ctypes.c_long),
    )


def prepare(name: str, module: Any, inputs: Inputs, output: int, device: str) -> Prepared:
    given = {key: torch.from_numpy(values) for key, values in inputs.items()}
    batch = len(next(iter(given.values())))
    first = module(*(x if key in module.unbatched else x[:1] for key, x in given.items()))
    results = {
        key: torch.empty(batch, *y.shape[1:], device=device)
        for key, y in zip(module.outputs, first, strict=True)
    }
    operands, written = list(given.values()), list(results.values())
    if name.startswith("kalman"):
        noise = [given[key] if key in given else given[f"log_{key}"].exp() for key in ("q", "r")]
        operands = [given["z"], given["x0"], given["P0"], *noise, module.A, module.H]
        written = [results[key] for key in ("states", "covariance", "log_likelihood")]
    operands = [x.contiguous().to(device) for x in operands]
    addresses = [tuple(x.data_ptr() for x in tensors) for tensors in (operands, written)]
    arguments = ctypes.byref(_Arguments(*addresses, batch, operands[0].shape[1]))
    function = getattr(ctypes.CDLL(str(built(f"lib/libby_hand_{device}.so"))), name)

    def run() -> Any:
        function(arguments)
        return operands  # which must outlive the calls

    return Prepared("", run, lambda _: results[module.outputs[output]].cpu().numpy())
