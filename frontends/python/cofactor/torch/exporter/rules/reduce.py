"""Reductions, scans and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..graph import Operand, Size, Value, larger, smaller, where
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
rule("amax", "max.default", "any")(_reduction("Max"))
rule("amin", "min.default", "all")(_reduction("Min"))
rule("logsumexp")(_reduction("LogSumExp"))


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


def _root(x: Value, order: float) -> Value:
    """With a gradient of 0 at 0, as PyTorch's norms and deviations have."""
    is_zero = x.equals(0)
    return where(is_zero, 0.0 if order > 0 else math.inf, where(is_zero, 1, x) ** (1 / order))


@rule("std.correction")
def deviation(call: Call, *arguments: Any, **options: Any) -> Value:
    return _root(variance(call, *arguments, **options), 2)


@rule("var_mean.correction")
def variance_and_mean(
    call: Call, x: Value, dim: Axes = None, keepdim: bool = False, **correction: Any
) -> tuple[Value, Value]:
    mean = _reduce("Mean", x, _axes(x, dim), keepdim)
    return variance(call, x, dim, keepdim=keepdim, **correction), mean


def norm(x: Value, order: float, axes: Sequence[int], keepdim: bool = False) -> Value:
    if order in (1, 2):
        return _reduce(f"L{int(order)}", x, axes, keepdim)
    if order == 0:
        return _reduce("Sum", (~x.equals(0)).to(x.dtype.to_real()), axes, keepdim)
    if math.isinf(order):
        return _reduce("Max" if order > 0 else "Min", abs(x), axes, keepdim)
    return _root(_reduce("Sum", _root(abs(x), 1 / order), axes, keepdim), order)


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


@rule("cdist", "_cdist_forward")
def distances(_: Call, x: Value, y: Value, p: float = 2, compute_mode: Any = None) -> Value:
    return norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, [-1])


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


def _define_along_axis(name: str, function: Callable[[Value, int], Value]) -> None:
    @rule(name)
    def apply(call: Call, x: Value, dim: int, *_args: Any, **_options: Any) -> Value:
        x = call.cast(x)
        return function(x, dim) if x.rank else function(x.reshape([1]), 0).squeeze(0)


def _cumulative_product(x: Value, axis: int) -> Value:
    """Each round multiplies by the products that end twice as far back, so n needs log₂ n."""
    n = x.size(axis)
    for level in range(max(n - 1, 0).bit_length() if isinstance(n, int) else 32):
        back = smaller(2**level, n)
        x = x * x.op("Pad", [back, 0], 1, [axis]).slice(axis, 0, n)
    return x


_define_along_axis("_softmax", lambda x, axis: x.op("Softmax", axis=axis))
_define_along_axis("_log_softmax", lambda x, axis: x.op("LogSoftmax", axis=axis))
_define_along_axis("cumsum", lambda x, axis: x.op("CumSum", x.graph.value(axis, torch.int64)))
_define_along_axis("cumprod", _cumulative_product)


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


@rule("median.dim")
def median(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    """The lower of two middle elements, or a NaN if there is one."""
    if x.rank == 0:
        return sort(call, x)
    ordered = sort(call, x, dim)
    middle = (call.graph.value(x.size(dim), torch.int64) - 1) / 2
    has_no_nan = ordered[0].select(dim, -1).equals(ordered[0].select(dim, -1))
    results = [where(has_no_nan, y.select(dim, middle), y.select(dim, -1)) for y in ordered]
    return [y.unsqueeze(dim) for y in results] if keepdim else results


@rule("median.default")
def median_of_all(call: Call, x: Value) -> Value:
    return median(call, x.reshape([product(x.sizes())]), 0)[0]
