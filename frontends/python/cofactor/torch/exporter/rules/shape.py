"""Operators that move data by position."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch

from ..assumptions import squeezed_axes
from ..errors import UnsupportedError
from ..graph import END, Operand, Size, Value, concat, larger, smaller
from .registry import Call, rule


def product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(operator.mul, sizes) if sizes else 1


def inverse_order(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


@rule("view.default", "_unsafe_view", "_reshape_alias", "view_copy.default")
def view(_: Call, x: Value, size: list[Size], stride: Any = None) -> Value:
    return x.reshape(size)


@rule("expand", "expand_copy")
def expand(_: Call, x: Value, size: list[Size], implicit: bool = False) -> Value:
    return x.expand([1 if n == -1 else n for n in size])


@rule("prims::broadcast_in_dim")
def broadcast(_: Call, x: Value, size: list[Size], dims: list[int]) -> Value:
    return x.unsqueeze(*(axis for axis in range(len(size)) if axis not in dims)).expand(size)


@rule("permute", "permute_copy")
def permute(_: Call, x: Value, dims: list[int]) -> Value:
    return x.permute(dims)


@rule("unsqueeze")
def unsqueeze(_: Call, x: Value, dim: int) -> Value:
    return x.unsqueeze(dim)


@rule("squeeze")
def squeeze(call: Call, x: Value, dim: int | list[int] | None = None) -> Value:
    axes = squeezed_axes(x.rank, dim)
    for axis in axes:
        if isinstance(size := x.size(axis), Value):
            message = f"the model was traced for a size other than 1 in the squeeze{call.line}"
            call.graph.require(~size.equals(1), message)
    return x.squeeze(*(axis for axis in axes if x.shape[axis] == 1))


@rule("select")
def select(_: Call, x: Value, dim: int, index: Size) -> Value:
    return x.select(dim, index)


@rule("slice")
def slice_(
    _: Call,
    x: Value,
    dim: int = 0,
    start: "Size | None" = None,
    end: "Size | None" = None,
    step: Size = 1,
) -> Value:
    if start in (None, 0) and end in (None, END) and step == 1:
        return x
    return x.slice(dim, start or 0, END if end is None else end, step)


@rule("split_with_sizes")
def split(_: Call, x: Value, sizes: list[Size], dim: int = 0) -> list[Value]:
    parts = []
    start: Size = 0
    for size in sizes:
        parts.append(x.slice(dim, start, start := start + size))
    return parts


@rule("cat")
def cat(call: Call, tensors: list[Value], dim: int = 0) -> Value:
    """An empty vector may be joined to a tensor of any rank."""
    return concat([call.cast(x) for x in tensors if x.rank == len(call.shape)], dim)


@rule("stack")
def stack(call: Call, tensors: list[Value], dim: int = 0) -> Value:
    return concat([call.cast(x).unsqueeze(dim) for x in tensors], dim)


@rule("flip")
def flip(_: Call, x: Value, dims: list[int]) -> Value:
    for axis in dims if x.rank else []:
        x = x.slice(axis, -1, -END, -1)
    return x


@rule("repeat")
def repeat(_: Call, x: Value, repeats: list[Size]) -> Value:
    return x.unsqueeze(*range(len(repeats) - x.rank)).op("Tile", repeats)


def _pad(x: Value, pad: list[Size], mode: str, value: "Operand | None" = None) -> Value:
    """`pad` has a pair for each axis from the last backwards."""
    zeros: list[Size] = [0] * (x.rank - len(pad) // 2)
    return x.op("Pad", zeros + pad[-2::-2] + zeros + pad[::-2], value, mode=mode)


@rule("constant_pad_nd")
def pad_with_value(call: Call, x: Value, pad: list[Size], value: Operand = 0) -> Value:
    return _pad(x, pad, "constant", call.cast(value))


def _pad_by_repeating(mode: str, _: Call, x: Value, pad: list[Size]) -> Value:
    """PyTorch crops after it has padded, and ONNX before."""
    crops: list[Size] = [min(n, 0) if isinstance(n, int) else 0 for n in pad]
    grown = _pad(x, [n - crop for n, crop in zip(pad, crops, strict=True)], mode)
    return _pad(grown.shaped([None] * x.rank), crops, "constant") if any(crops) else grown


for _rank in (1, 2, 3):
    rule(f"reflection_pad{_rank}d")(functools.partial(_pad_by_repeating, "reflect"))
    rule(f"replication_pad{_rank}d")(functools.partial(_pad_by_repeating, "edge"))


def triangle(x: Value, upper: bool, diagonal: Size = 0) -> Value:
    return x.op("Trilu", x.graph.value(diagonal, torch.int64), upper=int(upper)).shaped(x.shape)


rule("triu")(lambda _, x, diagonal=0: triangle(x, True, diagonal))
rule("tril")(lambda _, x, diagonal=0: triangle(x, False, diagonal))


def _scatter_along(x: Value, axis: int, positions: Value, source: Value) -> Value:
    """x with the slices of `source` at these positions of an axis."""
    others = (other for other in range(x.rank) if other != axis % x.rank)
    indices = positions.unsqueeze(*others).expand(source.shape_vector())
    return x.op("ScatterElements", indices, source.to(x.dtype), axis=axis)


@rule("slice_scatter")
def slice_scatter(
    call: Call,
    x: Value,
    source: Value,
    dim: int = 0,
    start: "Size | None" = None,
    end: "Size | None" = None,
    step: Size = 1,
) -> Value:
    if step != 1:
        positions = slice_(call, call.graph.range(0, x.size(dim)), 0, start, end, step)
        return _scatter_along(x, dim, positions, source)
    parts = [x.slice(dim, 0, start)] if start else []
    parts.append(call.cast(source))
    if end is not None and end != END:
        # Right also where the slice ends before it starts.
        parts.append(x.slice(dim, start or 0).slice(dim, source.size(dim)))
    return concat(parts, dim)


@rule("select_scatter")
def select_scatter(call: Call, x: Value, source: Value, dim: int, index: Size) -> Value:
    before, after = x.slice(dim, 0, index), x.slice(dim, index).slice(dim, 1)
    return concat([before, call.cast(source).unsqueeze(dim), after], dim)


class _Diagonal:
    """A tensor with two axes merged into its last, along which their diagonal is a slice."""

    def __init__(self, x: Value, offset: int, dim1: int, dim2: int) -> None:
        pair = [dim1 % x.rank, dim2 % x.rank]
        self.order = [axis for axis in range(x.rank) if axis not in pair] + pair
        moved = x.permute(self.order)
        self.sizes = moved.sizes()
        *batch, m, n = self.sizes
        self.merged = moved.reshape([*batch, m * n])
        row, column = max(-offset, 0), max(offset, 0)
        start, length = n * row + column, larger(smaller(m - row, n - column), 0)
        self.bounds = (start, start + length * (n + 1), n + 1)


@rule("diagonal", "diagonal_copy")
def diagonal(_: Call, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    found = _Diagonal(x, offset, dim1, dim2)
    return found.merged.slice(-1, *found.bounds)


@rule("diagonal_scatter")
def diagonal_scatter(
    call: Call, x: Value, source: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    found = _Diagonal(x, offset, dim1, dim2)
    merged = _scatter_along(found.merged, -1, call.graph.range(*found.bounds), source)
    return merged.reshape(found.sizes).permute(inverse_order(found.order))


@rule("unfold", "unfold_copy")
def unfold(call: Call, x: Value, dimension: int, size: Size, step: Size) -> Value:
    if x.rank == 0:
        return x.expand([size])
    axis = dimension % x.rank
    starts = call.graph.range(0, x.size(axis) - size + 1, step)
    windows = x.op("Gather", starts.unsqueeze(1) + call.graph.range(0, size), axis=axis)
    order = [other for other in range(x.rank + 1) if other != axis + 1]
    return windows.shaped(call.shape).permute([*order, axis + 1])


def _strided_positions(
    call: Call, size: list[Size], stride: list[Size], offset: "Size | None"
) -> Value:
    example = call.examples[0]
    if not example.is_contiguous() or example.storage_offset() != 0:
        raise UnsupportedError("strides are followed only in a contiguous tensor that is no slice")
    positions = call.graph.value(offset or 0, torch.int64)
    for length, step in zip(size, stride, strict=True):
        positions = positions.unsqueeze(-1) + call.graph.range(0, length) * step
    return positions


@rule("as_strided", "as_strided_copy")
def as_strided(
    call: Call, x: Value, size: list[Size], stride: list[Size], offset: "Size | None" = None
) -> Value:
    return x.reshape([-1]).op("Gather", _strided_positions(call, size, stride, offset))


@rule("as_strided_scatter")
def as_strided_scatter(
    call: Call,
    x: Value,
    source: Value,
    size: list[Size],
    stride: list[Size],
    offset: "Size | None" = None,
) -> Value:
    positions = _strided_positions(call, size, stride, offset).reshape([-1])
    return _scatter_along(x.reshape([-1]), 0, positions, source.reshape([-1])).reshape(x.sizes())
