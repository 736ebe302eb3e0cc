"""Fourier transforms and windows."""

import math
from typing import Any

import torch

from ..graph import Size, Value, concat, where
from .elementwise import as_pairs, from_pairs
from .registry import Call, rule
from .shape import product


def _transform(z: Value, axes: list[int], normalization: int, forward: bool) -> Value:
    """`normalization` is the power of √n that the sum is divided by. ONNX's inverse has 2."""
    pairs = as_pairs(z)
    for axis in axes:
        pairs = pairs.op("DFT", None, z.graph.value(axis, torch.int64), inverse=int(not forward))
    if excess := normalization - (0 if forward else 2):
        count = z.graph.value(product([z.size(axis) for axis in axes]), torch.float64)
        pairs = pairs * count ** (-excess / 2)
    return from_pairs(pairs)


@rule("_fft_c2c")
def complex_to_complex(_: Call, z: Value, dim: list[int], norm: int, forward: bool) -> Value:
    return _transform(z, dim, norm, forward)


@rule("_fft_r2c")
def real_to_complex(call: Call, x: Value, dim: list[int], norm: int, onesided: bool) -> Value:
    z = _transform(call.cast(x), dim, norm, forward=True)
    n = call.graph.value(x.size(dim[-1]), torch.int64)
    return z.slice(dim[-1], 0, n / 2 + 1) if onesided else z


@rule("_fft_c2r")
def complex_to_real(call: Call, z: Value, dim: list[int], norm: int, length: Size) -> Value:
    *others, last = dim
    half = _transform(z, others, norm, forward=False)
    n = call.graph.value(length, torch.int64)
    mirrored = half.op("Gather", call.graph.range((n - 1) / 2, 0, -1), axis=last).conj()
    whole = concat([half.slice(last, 0, n / 2 + 1), mirrored], last)
    return _transform(whole.shaped(call.shape), [last], norm, forward=False)


@rule("hamming_window")
def hamming_window(
    call: Call, n: Size, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **_: Any
) -> Value:
    length = call.graph.value(n, torch.float64)
    angles = call.graph.range(0, n).to(torch.float64) * (2 * math.pi) / (length - int(not periodic))
    return where(length > 1, angles.op("Cos") * -beta + alpha, 1.0)


@rule("hann_window")
def hann_window(call: Call, n: Size, periodic: bool = True, **_: Any) -> Value:
    return hamming_window(call, n, periodic, 0.5, 0.5)
