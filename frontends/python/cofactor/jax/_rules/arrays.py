"""Shapes, reductions and sorting."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._graph import Value, concat, resized, with_first
from .._translate import Call, UnsupportedError, composite, rule

rule("transpose")(lambda call, x: x.permute(call["permutation"]))
rule("concatenate")(lambda call, *xs: concat(xs, call["dimension"]))
rule("tile")(lambda call, x: x.op("Tile", call["reps"], shape=call.shape))
rule("empty", "empty2")(lambda call: call.graph.constant(0, call.dtype).expand(call.shape))


def spread(x: Value, axes: Sequence[int], shape: Sequence[int]) -> Value:
    """Broadcasts, with the axes of x at the given ones of the result."""
    order = with_first(axes[x.lead] if x.lead else 0, len(shape))
    sizes = dict(zip(axes, x.shape, strict=True))
    moved = x.labelled(axes, [axis for axis in order if axis in sizes])
    thin = moved.reshape(sizes.get(axis, 1) for axis in order)
    return thin.expand(shape[axis] for axis in order).labelled(order)


rule("broadcast_in_dim")(lambda call, x: spread(x, call["broadcast_dimensions"], call.shape))


@rule("iota")
def _iota(call: Call) -> Value:
    steps = call.graph.constant(np.arange(call.shape[call["dimension"]]).astype(call.dtype))
    return spread(steps, [call["dimension"]], call.shape)


@rule("reshape")
def _reshape(call: Call, x: Value) -> Value:
    return x.permute(call["dimensions"] or range(x.rank)).reshape(call.shape)


def without(x: Value, axes: Sequence[int], op: str = "Squeeze", **attributes: int) -> Value:
    """A node that removes axes."""
    if not axes:
        return x
    order = with_first(x.lead, x.rank)
    kept = [axis for axis in order if axis not in axes]
    removed, shape = [*map(order.index, axes)], [x.shape[axis] for axis in kept]
    return x.permute(order).op(op, removed, shape=shape, **attributes).labelled(kept)


rule("squeeze")(lambda call, x: without(x, call["dimensions"]))


@composite("stack")
def _stack(call: Call, *xs: Array) -> Array:
    return lax.concatenate([lax.expand_dims(x, [call["axis"]]) for x in xs], call["axis"])


@rule("unstack")
def _unstack(call: Call, x: Value) -> list[Value]:
    axis = call["axis"]
    return [without(x.slice(axis, i, i + 1), [axis]) for i in range(x.shape[axis])]


@rule("split")
def _split(call: Call, x: Value) -> list[Value]:
    cuts = itertools.accumulate(map(int, call["sizes"]), initial=0)
    return [x.slice(call["axis"], *ends) for ends in itertools.pairwise(cuts)]


@rule("slice")
def _slice(call: Call, x: Value) -> Value:
    limits = call["start_indices"], call["limit_indices"], call["strides"] or [1] * x.rank
    for axis, (start, end, step) in enumerate(zip(*limits, strict=True)):
        x = x.slice(axis, start, end, step)
    return x


@rule("rev")
def _reverse(call: Call, x: Value) -> Value:
    for axis in call["dimensions"]:
        x = x.slice(axis, x.shape[axis] - 1, -1, -1)
    return x


def pad(x: Value, fill: Value, widths: Sequence[Sequence[int]]) -> Value:
    """Each axis has a width before, after and between its elements. The first two may crop."""
    for axis, (before, after, between) in enumerate(widths):
        if between and (n := x.shape[axis]):
            spaced = _extend(x.reshape(resized(x.shape, axis, n, 1)), fill, axis + 1, 0, between)
            x, after = spaced.reshape(resized(x.shape, axis, n * (between + 1))), after - between
        x = _extend(x, fill, axis, max(before, 0), max(after, 0))
        x = x.slice(axis, max(-before, 0), x.shape[axis] + min(after, 0))
    return x


def _extend(x: Value, fill: Value, axis: int, before: int, after: int) -> Value:
    head, tail = ([fill.expand(resized(x.shape, axis, n))] if n else [] for n in (before, after))
    return concat([*head, x, *tail], axis) if head or tail else x


rule("pad")(lambda call, x, fill: pad(x, fill, call["padding_config"]))


@rule("reduce_sum", "reduce_prod", "reduce_max", "reduce_min")
def _reduce(call: Call, x: Value) -> Value:
    op = call.equation.primitive.name.title().replace("_", "")
    return without(x, call["axes"], op, keepdims=0)


@rule("reduce_and", "reduce_or")
def _reduce_flags(call: Call, x: Value) -> Value:
    if x.dtype != bool:
        raise UnsupportedError("it is supported only for bool")
    op = "ReduceMin" if call.equation.primitive.name == "reduce_and" else "ReduceMax"
    return without(x, call["axes"], op, keepdims=0)


def _ordered(x: Value) -> Value:
    return x.to(np.int32) if x.dtype == bool else x


@rule("argmax", "argmin")
def _position(call: Call, x: Value) -> list[Value]:
    op = "ArgMax" if call.equation.primitive.name == "argmax" else "ArgMin"
    (axis,) = call["axes"]
    return call.graph.apply(op, [_ordered(x)], [(np.int64, call.shape)], axis=axis, keepdims=0)


@rule("cumsum", "cumprod")
def _accumulate(call: Call, x: Value) -> Value:
    op = "CumSum" if call.equation.primitive.name == "cumsum" else "CumProd"
    return x.op(op, call["axis"], shape=x.shape, reverse=int(call["reverse"]))


@composite("cummax", "cummin", "cumlogsumexp")
def _accumulate_in_pairs(call: Call, x: Array) -> Array:
    steps = {"cummax": lax.max, "cummin": lax.min, "cumlogsumexp": jnp.logaddexp}
    step = steps[call.equation.primitive.name]
    return lax.associative_scan(step, x, call["reverse"], call["axis"])


def _top(x: Value, count: int, axis: int, largest: bool) -> list[Value]:
    x, shape = _ordered(x), resized(x.shape, axis, count)
    inputs, kinds = [x, x.graph.constant([count], np.int64)], [(x.dtype, shape), (np.int64, shape)]
    return x.graph.apply("TopK", inputs, kinds, axis=axis, largest=int(largest))


rule("top_k")(lambda call, x: _top(x, call["k"], call["axis"] % x.rank, largest=True))


@rule("sort")
def _sort(call: Call, *xs: Value) -> Sequence[Value]:
    """A stable sort by each key, from the last to the first."""
    axis = call["dimension"]
    for key in reversed(range(call["num_keys"])):
        for part in (jnp.imag, jnp.real) if xs[key].dtype.kind == "c" else (jnp.real,):
            order = _top(call.inline(part, xs[key])[0], call.shape[axis], axis, largest=False)[1]
            xs = tuple(x.op("GatherElements", order, shape=x.shape, axis=axis) for x in xs)
    return xs
