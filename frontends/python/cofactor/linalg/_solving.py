"""Inverses, solutions and determinants."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from cofactor import _core
from cofactor._arrays import Array
from cofactor._core import LinAlgError, Value
from cofactor.linalg._eager import as_array, eager, hermitian_from_lower, inexact, is_of_jax, node

_NOT_GIVEN: Any = object()


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def inv(a: Array) -> Array:
    """The inverse of each matrix."""
    return _inv(a)[0]


@eager
def _inv(a: Value) -> list[Value]:
    return node("Inverse", *inexact(a), check=True)[:1]


def solve(a: Array, b: Array) -> Array:
    """x with a @ x = b. `b` is a vector if it has one axis, and otherwise a stack of matrices."""
    return _solve(a, b)[0]


@eager
def _solve(a: Value, b: Value) -> list[Value]:
    columns = _core.unsqueeze(b, [-1]) if b.rank == 1 else b
    x = node("Solve", *inexact(a, columns), check=True)[0]
    return [_core.squeeze(x, [-1]) if b.rank == 1 else x]


def det(a: Array) -> Array:
    """The determinant of each matrix."""
    return _det(a)[0]


@eager
def _det(a: Value) -> list[Value]:
    return node("Det", *inexact(a))


def slogdet(a: Array) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*_slogdet(a))


@eager
def _slogdet(a: Value) -> list[Value]:
    return node("Slogdet", *inexact(a))


def pinv(
    a: Array,
    rcond: Array | None = None,
    hermitian: bool = False,
    *,
    rtol: Array | None = _NOT_GIVEN,
) -> Array:
    """The pseudo-inverse, without the singular values up to `rcond` or `rtol` times the largest.

    The default is 1e-15 in double precision, and otherwise max(min(m, n), √max(m, n))·eps. With
    `rtol=None` it is max(m, n)·eps.
    """
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` cannot both be given")
    a, tolerance = as_array(a), rcond if rtol is _NOT_GIVEN else rtol
    if rtol is None:
        return _pinv(
            a, float(max(a.shape[-2:], default=0)), hermitian=bool(hermitian), in_eps=True
        )[0]
    return _pinv(a, *([] if tolerance is None else [tolerance]), hermitian=bool(hermitian))[0]


def _epsilon(a: Value) -> float:
    return 2.0 ** (-52 if _is_double(a) else -23)


def _is_double(a: Value) -> bool:
    return a.dtype in ("float64", "complex128")


@eager
def _pinv(a: Value, *rtol: Value, hermitian: bool, in_eps: bool = False) -> list[Value]:
    (a,) = inexact(a)
    cutoff = [inexact(tolerance)[0] for tolerance in rtol]
    if in_eps:
        cutoff = node("Mul", *cutoff, _core.real_scalar(cutoff[0], _epsilon(a)))
    elif not rtol and _is_double(a):
        cutoff = [_core.real_scalar(a, 1e-15)]
    return node("Pinv", hermitian_from_lower(a) if hermitian else a, *cutoff, check=True)[:1]


def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution of least norm, the residuals, the rank and the singular values.

    The residuals are sums of squares, and empty unless `a` is tall and of full rank. Unlike
    NumPy's, this function also takes stacks of matrices.
    """
    a = as_array(a)
    # As in LAPACK, an `rcond` outside (0, 1) means eps.
    rtol = [rcond] if rcond is not None and 0 < rcond < 1 else []
    x, residuals, rank, s = _lstsq(a, b, *rtol, least_cutoff=rcond is not None and not rtol)
    if a.shape[-2] <= a.shape[-1] or (not is_of_jax(rank) and (rank != a.shape[-1]).any()):
        residuals = residuals.reshape(-1)[:0]
    return x, residuals, rank, s


@eager
def _lstsq(a: Value, b: Value, *rtol: Value, least_cutoff: bool) -> list[Value]:
    a, columns = inexact(a, _core.unsqueeze(b, [-1]) if b.rank == 1 else b)
    if least_cutoff:
        rtol = (_core.real_scalar(a, _epsilon(a)),)
    x, rank, s, _ = node("Lstsq", a, columns, *(inexact(t)[0] for t in rtol), check=True)
    misfit = node("Abs", *node("Sub", *node("MatMul", a, x), columns))
    residuals = _core.sum(node("Mul", *misfit, *misfit)[0], [-2], False)
    return [_core.squeeze(x, [-1]) if b.rank == 1 else x, residuals, rank, s]


def tensorinv(a: Array, ind: int = 2) -> Array:
    """The inverse with respect to `tensordot(·, ·, ind)`."""
    a = as_array(a)
    if ind <= 0:
        raise ValueError(f"`ind` must be positive, not {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(rows), math.prod(columns))).reshape((*columns, *rows))


def tensorsolve(a: Array, b: Array, axes: Sequence[int] | None = None) -> Array:
    """x with `tensordot(a, x, x.ndim) = b`, after `axes` of `a` have been moved to the end."""
    a, b = as_array(a), as_array(b)
    if axes is not None:
        (a,) = _move_to_end(a, axes=tuple(map(operator.index, axes)))
    size, shape = math.prod(b.shape), tuple(a.shape[b.ndim :])
    if math.prod(a.shape) != size**2 or math.prod(shape) != size:
        raise LinAlgError(f"the shapes {tuple(a.shape)} and {tuple(b.shape)} make no square system")
    return solve(a.reshape(size, size), b.reshape(size)).reshape(shape)


@eager
def _move_to_end(a: Value, *, axes: tuple[int, ...]) -> list[Value]:
    return [_core.transpose(a, [*(axis for axis in range(a.rank) if axis not in axes), *axes])]
