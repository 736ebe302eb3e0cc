"""Gathers, scatters and dynamic slices.

Each merges the axes that it indexes into one, and finds positions along that. Fused regions take a
Gather only with constant positions, so a short axis is read and written with masks.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from .._graph import Value, concat, elementwise, resized, where
from .._translate import Call, UnsupportedError, rule
from .arrays import spread, without

_LONGEST_MASK = 64


def _mask(x: Value, axis: int, position: Value) -> Value:
    steps = np.arange(x.shape[axis]).reshape(resized((1,) * x.rank, axis, -1))
    return position.reshape([]).equals(steps)


def _is_masked(x: Value, axis: int, positions: Value) -> bool:
    is_single = math.prod(positions.shape) == 1 and not positions.recipe
    return is_single and x.shape[axis] <= _LONGEST_MASK and x.dtype.kind == "f"


def _take(x: Value, axis: int, positions: Value) -> Value:
    shape = resized(x.shape, axis, *positions.shape)
    if not _is_masked(x, axis, positions):
        return x.op("Gather", positions, shape=shape, axis=axis)
    others = ~_mask(x, axis, positions)
    return without(where(others, -0.0, x), [axis], "ReduceSum", keepdims=0).reshape(shape)


def _put(x: Value, axis: int, positions: Value, updates: Value, reduction: str) -> Value:
    """`positions` is a vector, in which the length of the axis stands for no place."""
    n, known = x.shape[axis], positions.known()

    def combined(new: Value) -> Value:
        return new if reduction == "none" else elementwise(reduction.capitalize(), x, new)

    if _is_masked(x, axis, positions):
        return where(_mask(x, axis, positions), combined(updates), x)
    if known is not None and len(np.unique(known)) == len(known):
        sources = np.full(n + 1, -1)
        sources[known] = np.arange(len(known))
        new = combined(_take(updates, axis, positions.like(np.maximum(sources[:n], 0))))
        mask = (sources[:n] >= 0).reshape(resized((1,) * x.rank, axis, n))
        return where(x.graph.constant(mask), new, x)
    longer = concat([x, x.like(0).expand(resized(x.shape, axis, 1))], axis)
    places = spread(positions, [axis], updates.shape)
    return longer.op(
        "ScatterElements", places, updates, shape=longer.shape, axis=axis, reduction=reduction
    ).slice(axis, 0, n)


def _signed(index: Value) -> Value:
    return (index.minimum(2**62) if index.dtype == np.uint64 else index).to(np.int64)


class _Windows:
    """The elements of an operand that are in its windows.

    A window has `sizes`, and starts at `starts` on some axes and at 0 on the others. The starts
    have the shape `batch`, and are clamped. Labels name the axes: i for the operand's, and ~i for
    the batch's.
    """

    def __init__(
        self, x: Value, sizes: Sequence[int], starts: dict[int, Value], batch: Sequence[int]
    ) -> None:
        partial = [axis for axis in range(x.rank) if sizes[axis] != x.shape[axis]]
        whole = [axis for axis in range(x.rank) if axis not in partial]
        self.axis = partial[0] if partial else 0
        self.order = [*whole[: self.axis], *partial, *whole[self.axis :]]
        self.labels = [
            *whole[: self.axis],
            *(~i for i in range(len(batch))),
            *self.order[self.axis :],
        ]
        merged = [x.shape[axis] for axis in whole]
        merged.insert(self.axis, math.prod(x.shape[axis] for axis in partial))
        self.shape = [x.shape[axis] for axis in self.order]
        self.operand = x.permute(self.order).reshape(merged)

        clamped = {i: s.maximum(0).minimum(x.shape[i] - sizes[i]) for i, s in starts.items()}
        inside = (starts[axis].equals(start) for axis, start in clamped.items())
        self.inside = functools.reduce(Value.__and__, inside, x.graph.constant(True)).expand(batch)
        first, offsets = x.graph.constant(0, np.int64), np.zeros((), np.int64)
        for axis in partial:
            first = first * x.shape[axis] + clamped.get(axis, 0)
            offsets = offsets[..., None] * x.shape[axis] + np.arange(sizes[axis])
        self._column = (*batch, *[1] * len(partial))
        self.positions = first.expand(batch).reshape(self._column) + offsets

    def read(self, wanted: Sequence[int]) -> Value:
        """With the axes of those labels. The others must have one element."""
        taken = _take(self.operand, self.axis, self.positions)
        single = [i for i, label in enumerate(self.labels) if label not in wanted]
        return without(taken, single).labelled([i for i in self.labels if i in wanted], wanted)

    def write(self, updates: Value, labels: Sequence[int], reduction: str, drop: bool) -> Value:
        positions, count = self.positions, math.prod(self.positions.shape)
        if drop:
            outside = ~self.inside.reshape(self._column)
            positions = where(outside, self.operand.shape[self.axis], positions)
        updates = updates.labelled(labels, [i for i in self.labels if i in labels])
        updates = updates.reshape(resized(self.operand.shape, self.axis, count))
        y = _put(self.operand, self.axis, positions.reshape([count]), updates, reduction)
        return y.reshape(self.shape).labelled(self.order)


@rule("dynamic_slice")
def _dynamic_slice(call: Call, x: Value, *starts: Value) -> Value:
    for axis, (start, size) in enumerate(zip(map(_signed, starts), call.shape, strict=True)):
        if size < x.shape[axis]:
            x = _take(x, axis, start.maximum(0).minimum(x.shape[axis] - size) + np.arange(size))
    return x


@rule("dynamic_update_slice")
def _dynamic_update_slice(_: Call, x: Value, update: Value, *starts: Value) -> Value:
    if 0 in update.shape:
        return x
    windows = _Windows(x, update.shape, dict(enumerate(map(_signed, starts))), ())
    return windows.write(update, range(x.rank), "none", drop=False)


def _starts(
    indices: Value, axes: Sequence[int], numbers: Any, batching: Sequence[int]
) -> dict[int, Value]:
    last, batch = indices.rank - 1, indices.shape[:-1]
    starts = {
        axis: without(_signed(indices).slice(last, i, i + 1), [last]) for i, axis in enumerate(axes)
    }
    for axis, i in zip(numbers.operand_batching_dims, batching, strict=True):
        starts[axis] = spread(
            indices.graph.constant(np.arange(batch[i], dtype=np.int64)), [i], batch
        )
    return starts


def _labels(rank: int, window_dims: Sequence[int], window_axes: Sequence[int]) -> list[int]:
    """Of the result of a gather, or of the updates of a scatter."""
    window, batch = iter(window_axes), iter(range(rank))
    return [next(window) if i in window_dims else ~next(batch) for i in range(rank)]


@rule("gather")
def _gather(call: Call, x: Value, indices: Value) -> Value:
    numbers = call["dimension_numbers"]
    if call["mode"] == GatherScatterMode.ONE_HOT:
        raise UnsupportedError('the mode "one_hot" is not supported')
    starts = _starts(indices, numbers.start_index_map, numbers, numbers.start_indices_batching_dims)
    windows = _Windows(x, call["slice_sizes"], starts, indices.shape[:-1])
    single = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    axes = [axis for axis in range(x.rank) if axis not in single]
    labels = _labels(len(call.shape), numbers.offset_dims, axes)
    y, inside = windows.read(labels), windows.inside.known()
    if call["mode"] == GatherScatterMode.CLIP or (inside is not None and inside.all()):
        return y
    outside = spread(~windows.inside, [i for i, label in enumerate(labels) if label < 0], y.shape)
    if call["mode"] == GatherScatterMode.FILL_OR_DROP:
        return where(outside, call["fill_value"], y)
    return where(outside, y.detach(), y) if call.graph.order else y  # JAX's gradient drops those


@rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def _scatter(call: Call, x: Value, indices: Value, updates: Value) -> Value:
    numbers = call["dimension_numbers"]
    reduction = call.equation.primitive.name.partition("-")[2] or "none"
    if reduction == "none" and call["update_jaxpr"] is not None:
        raise UnsupportedError("`at[].apply` is not supported")
    if 0 in updates.shape:
        return x
    if reduction == "sub":
        reduction, updates = "add", updates.like(0) - updates
    if x.dtype == bool:
        x, updates = x.to(np.int32), updates.to(np.int32)
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    axes = [axis for axis in range(x.rank) if axis not in single]
    labels = _labels(updates.rank, numbers.update_window_dims, axes)
    sizes = [updates.shape[labels.index(axis)] if axis in axes else 1 for axis in range(x.rank)]
    batching = numbers.scatter_indices_batching_dims
    starts = _starts(indices, numbers.scatter_dims_to_operand_dims, numbers, batching)
    windows = _Windows(x, sizes, starts, indices.shape[:-1])
    return windows.write(updates, labels, reduction, drop=call["mode"] != GatherScatterMode.CLIP)
