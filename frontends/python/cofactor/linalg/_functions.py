"""Functions of matrices, and matrix equations. Those that SciPy has keep its meaning."""

from typing import Literal, NamedTuple

from cofactor import _core
from cofactor._arrays import Array
from cofactor._core import Value
from cofactor.linalg._eager import eager, inexact


class PolarResult(NamedTuple):
    u: Array
    p: Array


def sqrtmh(a: Array) -> Array:
    """The positive semidefinite square root of a Hermitian matrix."""
    return _powmh(a, p=0.5)[0]


def powmh(a: Array, p: float) -> Array:
    """A power of a Hermitian matrix. With p = -0.5 it is the inverse square root."""
    if getattr(p, "requires_grad", False):
        raise TypeError("the exponent is a plain number, and gets no gradient")
    return _powmh(a, p=float(p))[0]


@eager
def _powmh(a: Value, *, p: float) -> list[Value]:
    return _core.hermitian_power(inexact(a)[0], p)


def logmh(a: Array) -> Array:
    """The logarithm of a positive definite Hermitian matrix."""
    return _logmh(a)[0]


@eager
def _logmh(a: Value) -> list[Value]:
    return _core.hermitian_log(*inexact(a))


def polar(a: Array, side: Literal["right", "left"] = "right") -> PolarResult:
    """a = u·p, or a = p·u for the side "left". u is orthonormal, and p positive semidefinite."""
    if side not in ("right", "left"):
        raise ValueError(f'the side is "right" or "left", not {side!r}')
    return PolarResult(*_polar(a, left=side == "left"))


@eager
def _polar(a: Value, *, left: bool) -> list[Value]:
    return _core.polar(inexact(a)[0], left)


def cholesky_update(l: Array, x: Array, downdate: bool = False) -> Array:  # noqa: E741
    """The lower Cholesky factor of l·lᴴ + x·xᴴ, or with `downdate` of l·lᴴ - x·xᴴ."""
    return _cholesky_update(l, x, downdate=bool(downdate))[0]


@eager
def _cholesky_update(factor: Value, x: Value, *, downdate: bool) -> list[Value]:
    factor, x = inexact(factor, x)
    return _core.cholesky_update(factor, x, downdate)


def solve_discrete_lyapunov(a: Array, q: Array) -> Array:
    """x = a·x·aᴴ + q. Above order 32, the eigenvalues of `a` must lie inside the unit circle."""
    return _solve_discrete_lyapunov(a, q)[0]


@eager
def _solve_discrete_lyapunov(a: Value, q: Value) -> list[Value]:
    return _core.solve_discrete_lyapunov(*inexact(a, q))


def solve_discrete_are(a: Array, b: Array, q: Array, r: Array) -> Array:
    """The stabilising x = aᴴ·x·a - aᴴ·x·b·(r + bᴴ·x·b)⁻¹·bᴴ·x·a + q."""
    return _solve_discrete_are(a, b, q, r)[0]


@eager
def _solve_discrete_are(a: Value, b: Value, q: Value, r: Value) -> list[Value]:
    return _core.solve_discrete_riccati(*inexact(a, b, q, r))
