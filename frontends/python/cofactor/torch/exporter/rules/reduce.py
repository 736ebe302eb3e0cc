"""Reductions, and their running forms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..graph import Operand, Value, concat, larger, where
from .registry import Call, Rule, rule
from .shape import product

Axes = int | Sequence[int] | None  # None and [] are all


def _axes(x: Value, dim: Axes) -> list[int]:
    axes = [dim] if isinstance(dim, int) else list(dim or [])
    return [axis % x.rank for axis in axes] if axes and x.rank else list(range(x.rank))


def _reduce(op: str, x: Value, axes: Sequence[int], keepdim: bool) -> Value:
    dtype = x.dtype.to_real() if op in ("L1", "L2") else x.dtype
    return x.op(f"Reduce{op}", axes, keepdims=int(keepdim), dtype=dtype)


def _reduction(op: str) -> Rule:
    def apply(call: Call, x: Value, dim: Axes = None, keepdim: bool = False, **_: Any) -> Value:
        return _reduce(op, call.cast(x), _axes(x, dim), keepdim)

    return apply


rule("sum", "prims::sum")(_reduction("Sum"))
rule("mean")(_reduction("Mean"))
rule("prod")(_reduction("Prod"))
rule("amax", "max.default")(_reduction("Max"))
rule("amin", "min.default")(_reduction("Min"))
rule("logsumexp")(_reduction("LogSumExp"))


def _logical(op: str) -> Rule:
    def apply(_: Call, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
        flags = x.to(torch.bool)
        return flags if dim == [] else _reduce(op, flags, _axes(x, dim), keepdim)

    return apply


rule("any")(_logical("Max"))
rule("all")(_logical("Min"))


@rule("var.correction")
def variance(
    _: Call,
    x: Value,
    dim: Axes = None,
    correction: "Operand | None" = None,
    keepdim: bool = False,
) -> Value:
    axes = _axes(x, dim)
    deviation = x - _reduce("Mean", x, axes, True)
    squares = (deviation * deviation.conj()).to(x.dtype.to_real())
    count = x.graph.value(product([x.size(axis) for axis in axes]), torch.float64)
    freedom = larger(count - (1 if correction is None else correction), 0)
    return _reduce("Sum", squares, axes, keepdim) / freedom


def root(x: Value, order: float) -> Value:
    """With a gradient of 0 at 0, as PyTorch's norms and deviations have."""
    is_zero = x.equals(0)
    x = where(is_zero, 1, x)
    return where(
        is_zero, 0.0 if order > 0 else math.inf, x.op("Sqrt") if order == 2 else x ** (1 / order)
    )


@rule("std.correction")
def deviation(call: Call, *arguments: Any, **options: Any) -> Value:
    return root(variance(call, *arguments, **options), 2)


@rule("var_mean.correction")
def variance_and_mean(
    call: Call, x: Value, dim: Axes = None, keepdim: bool = False, **correction: Any
) -> tuple[Value, Value]:
    mean = _reduce("Mean", x, _axes(x, dim), keepdim)
    return variance(call, x, dim, keepdim=keepdim, **correction), mean


@rule("std_mean.correction")
def deviation_and_mean(call: Call, *arguments: Any, **options: Any) -> tuple[Value, Value]:
    spread, mean = variance_and_mean(call, *arguments, **options)
    return root(spread, 2), mean


def norm(x: Value, order: float, axes: Sequence[int], keepdim: bool = False) -> Value:
    if order in (1, 2):
        return _reduce(f"L{int(order)}", x, axes, keepdim)
    if order == 0:
        return _reduce("Sum", (~x.equals(0)).to(x.dtype.to_real()), axes, keepdim)
    if math.isinf(order):
        return _reduce("Max" if order > 0 else "Min", abs(x), axes, keepdim)
    return root(_reduce("Sum", root(abs(x), 1 / order), axes, keepdim), order)


@rule("linalg_vector_norm")
def vector_norm(
    _: Call,
    x: Value,
    ord: float = 2,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Value:
    return norm(x.to(dtype or x.dtype), ord, _axes(x, dim), keepdim)


def _define_along_axis(name: str, function: Callable[[Value, int], Value]) -> None:
    @rule(name)
    def apply(call: Call, x: Value, dim: int, *_args: Any, **_options: Any) -> Value:
        x = call.cast(x)
        return function(x, dim) if x.rank else function(x.reshape([1]), 0).squeeze(0)


def running(x: Value, axis: int, combine: Callable[[Value, Value], Value]) -> Value:
    """For an associative `combine` of an earlier and a later value, in log₂ n rounds."""
    positions = x.graph.range(0, x.size(axis))

    def step(totals: Value, back: Value) -> list[Value]:
        earlier = totals.op("Gather", (positions - back).op("Max", 0), axis=axis)
        has_earlier = (positions >= back).unsqueeze(*range(1, x.rank - axis % x.rank))
        return [where(has_earlier, combine(earlier, totals), totals)]

    return x.graph.scan(step, [x], [x.graph.powers_of_two(x.size(axis) - 1)])[0]


def _log_add_exp(a: Value, b: Value) -> Value:
    """Two empty terms pass no gradient, which would be NaN."""
    pair = concat([a.unsqueeze(0), b.unsqueeze(0)], 0)
    is_empty = a.equals(-math.inf) & b.equals(-math.inf)
    return where(is_empty, -math.inf, _reduce("LogSumExp", where(is_empty, 0, pair), [0], False))


def safe_softmax(x: Value, axis: int) -> Value:
    """0 for a row that is all -inf."""
    is_empty = x.op("ReduceMax", [axis]).equals(-math.inf)
    return where(is_empty, 0, where(is_empty, 0, x).op("Softmax", axis=axis))


_define_along_axis("_safe_softmax", safe_softmax)
_define_along_axis("logcumsumexp", lambda x, axis: running(x, axis, _log_add_exp))
_define_along_axis("_softmax", lambda x, axis: x.op("Softmax", axis=axis))
_define_along_axis("_log_softmax", lambda x, axis: x.op("LogSoftmax", axis=axis))
_define_along_axis("cumsum", lambda x, axis: x.op("CumSum", x.graph.value(axis, torch.int64)))
_define_along_axis("cumprod", lambda x, axis: x.op("CumProd", x.graph.value(axis, torch.int64)))
