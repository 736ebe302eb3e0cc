"""Pools."""

import math
from typing import Any

import torch

from ..graph import Size, Value, where
from .nn import per_axis
from .registry import Call, rule
from .shape import product


def _adaptive_windows(x: Value, axis: int, count: Size) -> tuple[Value, Value]:
    """A row of positions for each window, whose last repeats to fill the row; and their numbers."""
    graph, n = x.graph, x.size(axis)
    windows = graph.range(0, count).unsqueeze(1)
    starts, ends = windows * n / count, ((windows + 1) * n + count - 1) / count
    # A window spans at most this many.
    longest = (graph.value(n, torch.int64) + count - 1) / count + (
        graph.value(n, torch.int64).op("Mod", count) > 0
    )
    return (starts + graph.range(0, longest)).op("Min", ends - 1), ends - starts


def _adaptive_average(_: Call, x: Value, sizes: list[Size]) -> Value:
    for axis, count in enumerate(sizes, x.rank - len(sizes)):
        positions, lengths = _adaptive_windows(x, axis, count)
        inner = range(2, x.rank - axis + 1)
        is_new = x.graph.range(0, positions.shaped([None, None]).size(1)) < lengths
        terms = where(is_new.unsqueeze(*inner), x.op("Gather", positions, axis=axis), 0)
        means = terms.op("ReduceSum", [axis + 1]) / lengths.unsqueeze(*inner)
        x = means.squeeze(axis + 1).shaped([*x.shape[:axis], None, *x.shape[axis + 1 :]])
    return x


def _maxima(x: Value, windows: list[Value]) -> list[Value]:
    """The first largest element of each window, and its place among the pooled axes.

    `windows` has a matrix of positions for each of the last axes.
    """
    first = x.rank - len(windows)
    pooled = x.sizes()[first:]
    places = x.graph.range(0, product(pooled)).reshape(pooled).expand(x.sizes())
    for axis in reversed(range(first, x.rank)):
        both = [y.op("Gather", windows[axis - first], axis=axis) for y in (x, places)]
        best = both[0].op("ArgMax", dtype=torch.int64, axis=axis + 1)
        x, places = (y.op("GatherElements", best, axis=axis + 1).squeeze(axis + 1) for y in both)
    return [x, places]


def _adaptive_largest(_: Call, x: Value, sizes: list[Size]) -> list[Value]:
    return _maxima(x, [_adaptive_windows(x, *pair)[0] for pair in enumerate(sizes, -len(sizes))])


def _define_pools(rank: int) -> None:
    def pool(op: str, x: Value, kernel: Any, stride: Any, padding: Any, **attributes: Any) -> Value:
        batch_axis = [0] if x.rank == rank + 1 else []
        attributes |= {
            "kernel_shape": per_axis(kernel, rank),
            "strides": per_axis(stride or kernel, rank),
            "pads": per_axis(padding, rank) * 2,
        }
        return x.unsqueeze(*batch_axis).op(op, **attributes).squeeze(*batch_axis)

    @rule(f"avg_pool{rank}d")
    def average(
        _: Call,
        x: Value,
        kernel: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        flags = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
        mean = pool("AveragePool", x, kernel, stride, padding, **flags)
        if not divisor_override:
            return mean
        # With zeros up to the end of the last window, every mean is over a whole window.
        kept, before = [0] * (x.rank - rank), per_axis(padding, rank)
        after = [n + step for n, step in zip(before, per_axis(stride or kernel, rank), strict=True)]
        padded = x.op("Pad", [*kept, *before, *kept, *after]).shaped([None] * x.rank)
        means = pool("AveragePool", padded, kernel, stride, 0)
        factor = math.prod(per_axis(kernel, rank)) / divisor_override
        return means.op("Slice", [0] * x.rank, mean.shape_vector()) * factor

    @rule(f"max_pool{rank}d")
    def largest(
        _: Call,
        x: Value,
        kernel: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> Value:
        options = {"dilations": per_axis(dilation, rank), "ceil_mode": int(ceil_mode)}
        return pool("MaxPool", x, kernel, stride, padding, **options)

    rule(f"_adaptive_avg_pool{rank}d")(_adaptive_average)
    rule(f"adaptive_max_pool{rank}d")(_adaptive_largest)


for _rank in (1, 2, 3):
    _define_pools(_rank)
