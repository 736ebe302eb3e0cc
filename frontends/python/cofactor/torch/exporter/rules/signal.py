"""Fourier transforms and windows."""

import math
from typing import Any

import torch

from ..graph import Size, Value, where
from .elementwise import as_pairs, from_pairs
from .registry import Call, rule
from .shape import inverse_order, product

_MOST_PIECES = 16


def _along(pairs: Value, axes: list[int], forward: bool) -> Value:
    for axis in axes:
        pairs = pairs.op(
            "DFT", None, pairs.graph.value(axis, torch.int64), inverse=int(not forward)
        )
    return pairs


def _normalized(y: Value, lengths: list[Size], norm: int, forward: bool) -> Value:
    """`norm` is the power of √n that the sum is divided by. ONNX's inverse has 2."""
    excess = norm - (0 if forward else 2)
    return y * y.graph.value(product(lengths), torch.float64) ** (-excess / 2) if excess else y


@rule("_fft_c2c")
def complex_to_complex(_: Call, z: Value, dim: list[int], norm: int, forward: bool) -> Value:
    pairs = _along(as_pairs(z), dim, forward)
    return from_pairs(_normalized(pairs, [z.size(axis) for axis in dim], norm, forward))


@rule("_fft_r2c")
def real_to_complex(call: Call, x: Value, dim: list[int], norm: int, onesided: bool) -> Value:
    *others, last = dim
    axis = call.graph.value(last, torch.int64)
    pairs = _along(x.unsqueeze(-1).op("DFT", None, axis, onesided=int(onesided)), others, True)
    return from_pairs(_normalized(pairs, [x.size(axis) for axis in dim], norm, forward=True))


@rule("_fft_c2r")
def complex_to_real(call: Call, z: Value, dim: list[int], norm: int, length: Size) -> Value:
    *others, last = dim
    n, axis = (call.graph.value(k, torch.int64) for k in (length, last))
    x = _along(as_pairs(z), others, forward=False).op("DFT", n, axis, inverse=1, onesided=1)
    return _normalized(x.squeeze(-1), [*map(z.size, others), length], norm, forward=False)


@rule("unfold_backward")
def overlap_add(
    call: Call, windows: Value, sizes: list[Size], dim: int, size: Size, step: Size
) -> Value:
    """Each window is cut into pieces of one step, and the k-th pieces of all are added at once."""
    if not sizes:
        return windows.reshape([])
    axis = dim % len(sizes)
    order = [other for other in range(len(sizes)) if other != axis] + [axis]
    windows = windows.permute([*order, -1])
    *batch, count, _ = windows.sizes()
    if isinstance(size, int) and isinstance(step, int) and 0 < size <= _MOST_PIECES * step:
        pieces = []
        for start in range(0, size, step):
            piece = windows.slice(-1, start, start + step)
            whole = piece.op("Pad", [0, max(start + step - size, 0)], None, [-1])
            row = whole.reshape([*batch, count * step])
            pieces.append(row.op("Pad", [start, sizes[axis] - start - count * step], None, [-1]))
        total = sum(pieces[1:], pieces[0])
    else:
        flat = [*batch, count * size]
        places = call.graph.range(0, count).unsqueeze(1) * step + call.graph.range(0, size)
        total = call.graph.full([*batch, sizes[axis]], 0, call.dtype).op(
            "ScatterElements",
            places.reshape([-1]).expand(flat),
            windows.reshape(flat),
            axis=-1,
            reduction="add",
        )
    return total.shaped(call.shape).permute(inverse_order(order))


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
