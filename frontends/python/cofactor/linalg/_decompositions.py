"""Factorisations, eigenvalues and singular values."""

from typing import Any, Literal, NamedTuple

from cofactor._arrays import Array
from cofactor._core import Value, generalized_eigh
from cofactor.linalg._eager import eager, hermitian_from_lower, inexact, node


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    """L with a = L·Lᴴ from the lower triangle, or U with a = Uᴴ·U from the upper one."""
    return _cholesky(a, upper=upper)[0]


@eager
def _cholesky(a: Value, *, upper: bool) -> list[Value]:
    return node("Cholesky", *inexact(a), check=True, upper=upper, symmetric_grad=True)[:1]


def qr(a: Array, mode: Literal["reduced", "complete", "r", "raw"] = "reduced") -> Any:
    """A QRResult, or for the mode "r" only R. Q is square if the mode is "complete".

    The mode "raw" gives LAPACK's form, transposed, and the factors of its reflections.
    """
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f'the mode is "reduced", "complete", "r" or "raw", not {mode!r}')
    factors = _qr(a, mode=mode)
    if mode == "raw":
        return _as_reflections(*factors)
    return factors[0] if mode == "r" else QRResult(*factors)


def _as_reflections(q: Array, r: Array) -> tuple[Array, Array]:
    """Column j of I - Q is τ·v, once the reflections before the j-th are taken out of Q."""
    steps = q.shape[-1]
    stored = q @ r * 0
    stored[..., :steps, :] = r
    taus = q.sum(-2) * 0
    rest = -q
    for j in range(steps):
        tau = 1 + rest[..., j, j]
        v = rest[..., j + 1 :, j] / (tau + (tau == 0))[..., None]
        rest[..., j + 1 :, j + 1 :] -= v[..., None] * rest[..., j : j + 1, j + 1 :]
        stored[..., j + 1 :, j], taus[..., j] = v, tau
    return stored.mT, taus


@eager
def _qr(a: Value, *, mode: str) -> list[Value]:
    q, r = node("Qr", *inexact(a), complete=mode == "complete")
    return [r] if mode == "r" else [q, r]


def eigh(a: Array, UPLO: str = "L", *, b: Array | None = None) -> EigResult:  # noqa: N803
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors in columns.

    With a positive definite `b`, they solve a·v = w·b·v, and Vᴴ·b·V is the identity.
    """
    if b is not None:
        return EigResult(*_generalized_eigh(a, b, upper=_is_upper(UPLO)))
    return EigResult(*_eigh(a, upper=_is_upper(UPLO), vectors=True))


def eigvalsh(a: Array, UPLO: str = "L") -> Array:  # noqa: N803
    """The ascending eigenvalues of a Hermitian matrix."""
    return _eigh(a, upper=_is_upper(UPLO), vectors=False)[0]


def _is_upper(triangle: str) -> bool:
    if not isinstance(triangle, str) or triangle.upper() not in ("L", "U"):
        raise ValueError(f'UPLO is "L" or "U", not {triangle!r}')
    return triangle.upper() == "U"


@eager
def _eigh(a: Value, *, upper: bool, vectors: bool) -> list[Value]:
    w, v, _ = node("Eigh", *inexact(a), check=True, upper=upper, symmetric_grad=True)
    return [w, v] if vectors else [w]


@eager
def _generalized_eigh(a: Value, b: Value, *, upper: bool) -> list[Value]:
    a, b = inexact(a, b)
    return generalized_eigh(a, b, upper)


def eig(a: Array) -> EigResult:
    """The eigenvalues, and unit eigenvectors in columns. Both are always complex."""
    return EigResult(*_eig(a, vectors=True))


def eigvals(a: Array) -> Array:
    """The complex eigenvalues, ascending by their real and then their imaginary part."""
    return _eig(a, vectors=False)[0]


@eager
def _eig(a: Value, *, vectors: bool) -> list[Value]:
    w, v, _ = node("Eig", *inexact(a), check=True)
    return [w, v] if vectors else [w]


def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """An SVDResult with a = U·diag(S)·Vh, or without `compute_uv` only S."""
    results = _svd(a, full=bool(full_matrices), vectors=bool(compute_uv), hermitian=bool(hermitian))
    return SVDResult(*results) if compute_uv else results[0]


def svdvals(x: Array, /) -> Array:
    """The descending singular values."""
    return _svd(x, full=False, vectors=False)[0]


@eager
def _svd(a: Value, *, full: bool, vectors: bool, hermitian: bool = False) -> list[Value]:
    (a,) = inexact(a)
    u, s, vh, _ = node(
        "Svd", hermitian_from_lower(a) if hermitian else a, check=True, full_matrices=full
    )
    return [u, s, vh] if vectors else [s]
