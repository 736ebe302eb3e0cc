"""Extremes, sorts and searches."""

import operator
from collections.abc import Callable
from typing import Any

import torch

from ..graph import END, Operand, Size, Value, concat, where
from .reduce import running
from .registry import Call, rule
from .shape import product


def _ordered(x: Value) -> Value:
    return x.to(torch.int32) if x.dtype == torch.bool else x


def _define_extreme(name: str, op: str) -> None:
    @rule(f"arg{name}")
    def position(_: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
        if dim is not None and x.rank:
            return _ordered(x).op(op, dtype=torch.int64, axis=dim, keepdims=int(keepdim))
        found = _ordered(x).reshape([-1]).op(op, dtype=torch.int64)
        return found.reshape([1] * x.rank if keepdim else [])

    @rule(f"{name}.dim")
    def value_and_position(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
        """Unlike in amax, the whole gradient goes to the one element that is named."""
        found = position(call, x, dim, True)
        if x.rank == 0:
            return [x, found]
        results = [x.op("GatherElements", found, axis=dim), found]
        return results if keepdim else [y.squeeze(dim) for y in results]


_define_extreme("max", "ArgMax")
_define_extreme("min", "ArgMin")


@rule("topk")
def top(
    call: Call, x: Value, k: Size, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    if x.rank == 0:
        return [x, call.graph.value(0, torch.int64)]
    inputs = [_ordered(x), call.graph.vector([k])]
    types = [inputs[0].dtype, torch.int64]
    return call.graph.apply("TopK", inputs, types, axis=dim, largest=int(largest))


@rule("sort")
def sort(
    call: Call, x: Value, dim: int = -1, descending: bool = False, stable: Any = None
) -> list[Value]:
    return top(call, x, x.size(dim) if x.rank else 1, dim, descending)


@rule("kthvalue")
def kth_value(call: Call, x: Value, k: Size, dim: int = -1, keepdim: bool = False) -> list[Value]:
    results = top(call, x, k, dim, largest=False)
    if x.rank == 0:
        return results
    return [y.slice(dim, -1) if keepdim else y.select(dim, -1) for y in results]


def _picked(ordered: list[Value], position: Value, dim: int, keepdim: bool) -> list[Value]:
    results = [y.op("GatherElements", position, axis=dim) for y in ordered]
    return results if keepdim else [y.squeeze(dim) for y in results]


def _define_median(name: str, skips_nan: bool) -> None:
    @rule(f"{name}.dim")
    def along_axis(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
        """The lower of two middle elements. NaNs are sorted last."""
        if x.rank == 0:
            return sort(call, x)
        numbers = x.equals(x).to(torch.int64).op("ReduceSum", [dim])
        middle = (numbers - 1).op("Max", 0) / 2
        position = middle if skips_nan else where(numbers < x.size(dim), numbers, middle)
        return _picked(sort(call, x, dim), position, dim, keepdim)

    @rule(f"{name}.default")
    def of_all(call: Call, x: Value) -> Value:
        """Equal elements share the gradient."""
        flat = x.reshape([product(x.sizes())])
        y = along_axis(call, flat, 0)[0]
        if not x.dtype.is_floating_point:
            return y
        shares = flat.equals(y).to(x.dtype)
        return y.with_gradients((flat, lambda g, _: g * shares / shares.op("ReduceSum")))


_define_median("median", skips_nan=False)
_define_median("nanmedian", skips_nan=True)


def _positions(x: Value, dim: int) -> Value:
    along = x.graph.range(0, x.size(dim)).unsqueeze(*range(1, x.rank - dim % x.rank))
    return along.expand(x.sizes()).shaped(x.shape)


def _define_running_extreme(name: str, beats: Callable[[Value, Value], Value]) -> None:
    @rule(name)
    def apply(call: Call, x: Value, dim: int) -> list[Value]:
        """A tie goes to the later element, and a NaN beats any number."""
        if x.rank == 0:
            return sort(call, x)

        def winner(earlier: Value, later: Value) -> Value:
            a, b = (_ordered(x).op("GatherElements", i, axis=dim) for i in (earlier, later))
            return where(beats(b, a) | ~b.equals(b), later, earlier)

        found = running(_positions(x, dim), dim, winner)
        return [x.op("GatherElements", found, axis=dim), found]


_define_running_extreme("cummax", operator.ge)
_define_running_extreme("cummin", operator.le)


@rule("mode")
def mode(call: Call, x: Value, dim: int = -1, keepdim: bool = False) -> list[Value]:
    """The last of the first of the longest runs in the sorted elements."""
    if x.rank == 0:
        return sort(call, x)
    ordered, positions = sort(call, x, dim), _positions(x, dim)
    previous = ordered[0].op("GatherElements", (positions - 1).op("Max", 0), axis=dim)
    starts = where(ordered[0].equals(previous), 0, positions).shaped(x.shape)
    lengths = positions - running(starts, dim, lambda a, b: a.op("Max", b))
    return _picked(ordered, lengths.op("ArgMax", axis=dim), dim, keepdim)


def bisect(rows: Value, x: Value, right: bool) -> Value:
    """For each x, how many of its row are below it, or with `right` not above it."""
    graph, n = x.graph, rows.size(-1)
    count_at_most = graph.value(n, torch.int64)
    # At position k it has the last of the first k elements.
    shifted = concat([graph.full([*rows.sizes()[:-1], 1], 0, rows.dtype), rows], -1)

    def step(count: Value, stride: Value) -> list[Value]:
        more = (count + stride).op("Min", count_at_most)
        probe = shifted.op("GatherElements" if rows.rank > 1 else "Gather", more, axis=-1)
        return [where(probe > x if right else probe >= x, count, more)]

    strides = graph.powers_of_two(n).slice(0, -1, -END, -1).shaped([None])
    return graph.scan(step, [graph.full(x.sizes(), 0, torch.int64).shaped(x.shape)], [strides])[0]


@rule("searchsorted")
def search_sorted(
    call: Call,
    boundaries: Value,
    x: Operand,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
    **_: Any,
) -> Value:
    dtype = torch.result_type(*call.examples)
    rows = boundaries.op("GatherElements", sorter, axis=-1) if sorter else boundaries
    rows = rows.to(dtype).shaped(boundaries.shape)
    return bisect(rows, call.graph.value(x, dtype), right or side == "right")


@rule("bucketize")
def bucketize(call: Call, x: Operand, boundaries: Value, **options: Any) -> Value:
    return search_sorted(call, boundaries, x, **options)


@rule("repeat_interleave.Tensor")
def repeated_positions(call: Call, counts: Value, output_size: "Size | None" = None) -> Value:
    counts = counts.to(torch.int64)
    call.graph.require(counts >= 0, f"a number of repeats is negative{call.line}")
    positions = call.graph.range(0, counts.op("ReduceSum", keepdims=0)).shaped([None])
    return bisect(counts.op("CumSum", 0).shaped(counts.shape), positions, right=True)


@rule("histc")
def count_in_bins(call: Call, x: Value, bins: int = 100, min: float = 0, max: float = 0) -> Value:
    """Without bounds they are the extremes, or 1 to either side of a single value."""
    x = x.reshape([-1])
    low, high = call.cast(min), call.cast(max)
    if min == max:
        low, high = x.op("ReduceMin"), x.op("ReduceMax")
        is_single = low.equals(high).to(x.dtype)
        low, high = low - is_single, high + is_single
    is_inside = (x >= low) & (x <= high)
    place = where(is_inside, (x - low) * bins / (high - low), 0).to(torch.int64).op("Min", bins - 1)
    counts = call.graph.full([bins], 0, torch.int64)
    return counts.op("ScatterElements", place, is_inside.to(torch.int64), reduction="add").to(
        x.dtype
    )
