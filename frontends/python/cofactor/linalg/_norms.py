"""Norms, condition numbers and ranks."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from cofactor import _core
from cofactor._arrays import Array
from cofactor._core import Norm, Value
from cofactor.linalg._eager import (
    as_array,
    eager,
    hermitian_from_lower,
    inexact,
    node,
    normalized_axes,
)

Axes: TypeAlias = int | Sequence[int] | None

_MATRIX_NORMS: dict[float | str, Norm] = {
    "fro": Norm.FROBENIUS,
    "f": Norm.FROBENIUS,
    "nuc": Norm.NUCLEAR,
    1: Norm.ONE,
    -1: Norm.MINUS_ONE,
    2: Norm.TWO,
    -2: Norm.MINUS_TWO,
    math.inf: Norm.INFINITY,
    -math.inf: Norm.MINUS_INFINITY,
}


def _find_matrix_norm(order: float | str) -> Norm:
    if order not in _MATRIX_NORMS:
        raise ValueError(f"there is no matrix norm of the order {order!r}")
    return _MATRIX_NORMS[order]


def _list_axes(x: Array, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalized_axes(axis, x.ndim)


def norm(
    x: Array, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Array:
    """A vector norm along one axis, or a matrix norm along two. By default, of all elements."""
    x = as_array(x)
    axes = _list_axes(x, axis)
    if len(axes) == 2:
        kind = _find_matrix_norm("fro" if ord is None else ord)
        return _matrix_norm(x, kind=kind, axes=axes, keepdims=keepdims)[0]
    if len(axes) != 1 and not (ord is None and axis is None):
        raise ValueError(f"a norm is taken along one axis or two, not {len(axes)}")
    if isinstance(ord, str):
        raise ValueError(f"there is no vector norm of the order {ord!r}")
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)


def vector_norm(x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """The norm of the elements along the axes, or of all, taken as one vector."""
    x = as_array(x)
    return _vector_norm(x, order=float(ord), axes=_list_axes(x, axis), keepdims=keepdims)[0]


@eager
def _vector_norm(x: Value, *, order: float, axes: tuple[int, ...], keepdims: bool) -> list[Value]:
    (x,) = inexact(x)
    if not axes:  # which would mean all axes to the builder
        return [_core.vector_norm(_core.unsqueeze(x, [0]), order, [0], False)]
    return [_core.vector_norm(x, order, axes, bool(keepdims))]


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    """The norm of each matrix."""
    return norm(x, ord, (-2, -1), keepdims)


@eager
def _matrix_norm(x: Value, *, kind: Norm, axes: tuple[int, ...], keepdims: bool) -> list[Value]:
    batch = [axis for axis in range(x.rank) if axis not in axes]
    norms = _core.matrix_norm(_core.transpose(inexact(x)[0], [*batch, *axes]), kind)
    return [_core.unsqueeze(norms, axes) if keepdims else norms]


def cond(x: Array, p: float | str | None = None) -> Array:
    """The condition number of each matrix in a matrix norm, by default the spectral one."""
    return _cond(x, kind=_find_matrix_norm(2 if p is None else p))[0]


@eager
def _cond(x: Value, *, kind: Norm) -> list[Value]:
    return [_core.condition_number(inexact(x)[0], kind)]


def matrix_rank(
    A: Array,  # noqa: N803
    tol: Array | None = None,
    hermitian: bool = False,
    *,
    rtol: Array | None = None,
) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the largest: max(m, n)·eps."""
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` cannot both be given")
    tolerances = [0.0, tol] if tol is not None else [rtol] if rtol is not None else []
    a = as_array(A)
    if a.ndim < 2:  # for which NumPy has no tolerance
        return _any_nonzero(a)[0]
    return _matrix_rank(a, *tolerances, hermitian=bool(hermitian))[0]


@eager
def _any_nonzero(x: Value) -> list[Value]:
    count = _core.sum(_core.cast(_core.cast(x, "bool"), "int64"), [], False)
    return [_core.cast(_core.cast(count, "bool"), "int64")]


@eager
def _matrix_rank(a: Value, *rtol_and_atol: Value, hermitian: bool) -> list[Value]:
    (a,) = inexact(a)
    matrix = hermitian_from_lower(a) if hermitian else a
    rank = _core.cast(_core.matrix_rank(matrix, rtol_and_atol), "int64")
    (is_known,) = node("Equal", rank, *node("Abs", rank))
    return [_core.require(rank, is_known, "a matrix that holds NaN or infinity has no rank")]
