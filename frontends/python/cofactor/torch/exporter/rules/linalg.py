"""torch.linalg. PyTorch itself reduces the older spellings, and norms and ranks, to these."""

import math
from typing import Any

import torch

from ..errors import UnsupportedError
from ..graph import LINALG_DOMAIN, Operand, Value, concat, larger, smaller, where
from .creation import eye
from .registry import Call, rule
from .shape import product, triangle

Tolerance = Value | float | None


def _factor(op: str, inputs: list[Value], types: list[torch.dtype], **flags: bool) -> list[Value]:
    """The results of an operator, and then its `info` as PyTorch has it.

    There, a matrix that is not finite is no failure for elimination, but is one for Cholesky.
    """
    attributes = {name: int(flag) for name, flag in flags.items()}
    *results, info = inputs[0].graph.apply(
        op, inputs, [*types, torch.int32], domain=LINALG_DOMAIN, **attributes
    )
    return [*results, abs(info) if op == "Cholesky" else info.op("Max", 0)]


def _like(result: Value, call: Call) -> Value:
    """For a transpose, which needs the rank."""
    return result.shaped([None] * len(call.shape))


@rule("linalg_inv_ex")
def inverse_ex(_: Call, a: Value, check_errors: bool = False) -> list[Value]:
    return _factor("Inverse", [a], [a.dtype], check=check_errors)


@rule("linalg_inv")
def inverse(_: Call, a: Value) -> Value:
    return a.linalg("Inverse")


@rule("linalg_tensorinv")
def tensor_inverse(_: Call, a: Value, ind: int = 2) -> Value:
    """PyTorch's own decomposition loses the check."""
    rows, columns = a.sizes()[:ind], a.sizes()[ind:]
    return a.reshape([product(rows), product(columns)]).linalg("Inverse").reshape(columns + rows)


@rule("linalg_solve_ex")
def solve_ex(
    call: Call, a: Value, b: Value, left: bool = True, check_errors: bool = False
) -> list[Value]:
    if not left:
        x, info = _factor("Solve", [a.swap(), b.swap()], [a.dtype], check=check_errors)
        return [_like(x, call).swap(), info]
    # The trace has decided whether B is a stack of vectors.
    vector_axis = [-1] if len(call.shape) < a.rank else []
    x, info = _factor("Solve", [a, b.unsqueeze(*vector_axis)], [a.dtype], check=check_errors)
    return [x.squeeze(*vector_axis), info]


@rule("linalg_solve")
def solve(call: Call, a: Value, b: Value, left: bool = True) -> Value:
    return solve_ex(call, a, b, left, check_errors=True)[0]


@rule("linalg_det")
def determinant(_: Call, a: Value) -> Value:
    return a.linalg("Det") if a.dtype.is_complex else a.op("Det")


@rule("linalg_slogdet")
def slogdet(call: Call, a: Value) -> list[Value]:
    return call.graph.apply("Slogdet", [a], [a.dtype, a.dtype.to_real()], domain=LINALG_DOMAIN)


@rule("logdet")
def logdet(call: Call, a: Value) -> Value:
    sign, magnitude = slogdet(call, a)
    if a.dtype.is_complex:
        return sign.op("Log") + magnitude
    return where(sign < 0, math.nan, magnitude)


@rule("linalg_cholesky_ex")
def cholesky_ex(_: Call, a: Value, upper: bool = False, check_errors: bool = False) -> list[Value]:
    return _factor("Cholesky", [a], [a.dtype], upper=upper, symmetric_grad=True, check=check_errors)


@rule("linalg_cholesky", "cholesky")
def cholesky(call: Call, a: Value, upper: bool = False) -> Value:
    return cholesky_ex(call, a, upper, check_errors=True)[0]


@rule("cholesky_solve")
def cholesky_solve(_: Call, b: Value, factor: Value, upper: bool = False) -> Value:
    return factor.linalg("CholeskySolve", b, upper=int(upper), check=0)


@rule("cholesky_inverse")
def cholesky_inverse(_: Call, factor: Value, upper: bool = False) -> Value:
    return factor.linalg("CholeskyInverse", upper=int(upper))


@rule("linalg_solve_triangular")
def solve_triangular(
    _: Call, a: Value, b: Value, upper: bool, left: bool = True, unitriangular: bool = False
) -> Value:
    flags = {"upper": int(upper), "left": int(left), "unit_diagonal": int(unitriangular)}
    return a.linalg("TriangularSolve", b, check=0, **flags)


@rule("triangular_solve")
def triangular_solve(
    call: Call,
    b: Value,
    a: Value,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> list[Value]:
    matrix = a.swap() if transpose else a
    x = solve_triangular(call, matrix, b, upper != transpose, unitriangular=unitriangular)
    return [x, a.expand([*_like(x, call).sizes()[:-2], 1, 1])]


@rule("linalg_lu_factor_ex")
def lu_factor_ex(_: Call, a: Value, pivot: bool = True, check_errors: bool = False) -> list[Value]:
    if not pivot:
        raise UnsupportedError("pivot=False is not supported, since elimination always pivots")
    return _factor("LuFactor", [a], [a.dtype, torch.int32], check=check_errors)


@rule("linalg_lu_factor")
def lu_factor(call: Call, a: Value, pivot: bool = True) -> list[Value]:
    return lu_factor_ex(call, a, pivot, check_errors=True)[:2]


@rule("linalg_lu_solve")
def lu_solve(
    call: Call, lu: Value, pivots: Value, b: Value, left: bool = True, adjoint: bool = False
) -> Value:
    if left:
        return lu.linalg("LuSolve", pivots, b, adjoint=int(adjoint), check=0)
    return _like(lu_solve(call, lu, pivots, b.adjoint(), adjoint=not adjoint), call).adjoint()


@rule("lu_unpack")
def lu_unpack(
    call: Call, lu: Value, pivots: Value, unpack_data: bool = True, unpack_pivots: bool = True
) -> list[Value]:
    *batch, m, n = lu.sizes()
    k = smaller(m, n)
    p = lower = upper = call.graph.full([0], 0, lu.dtype)
    if unpack_data:
        lower = triangle(lu, False, -1).slice(-1, 0, k) + eye(call, m, k)
        upper = triangle(lu, True).slice(-2, 0, k)
    if unpack_pivots:
        # With L = U = I the matrix is P, so that Pᴴ·X = I gives P.
        no_swaps = call.graph.range(k + 1, m + 1).to(torch.int32).expand([*batch, m - k])
        identity = eye(call, m).expand([*batch, m, m])
        p = lu_solve(call, identity, concat([pivots, no_swaps], -1), identity, adjoint=True)
    return [p, lower, upper]


@rule("linalg_lu")
def lu(call: Call, a: Value, pivot: bool = True) -> list[Value]:
    factors, pivots, _ = lu_factor_ex(call, a, pivot)
    return lu_unpack(call, factors.shaped(a.shape), pivots)


@rule("linalg_qr")
def qr(call: Call, a: Value, mode: str = "reduced") -> list[Value]:
    complete = int(mode == "complete")
    q, r = call.graph.apply("Qr", [a], [a.dtype] * 2, domain=LINALG_DOMAIN, complete=complete)
    return [call.graph.full([0], 0, a.dtype) if mode == "r" else q, r]


def _reflect(reflectors: Value, tau: Value, x: Value, adjoint: bool = False) -> Value:
    """H₁·H₂·…·x or (H₁·H₂·…)ᴴ·x, where Hᵢ = I - τᵢ·vᵢ·vᵢᴴ.

    The product is I - V·T·Vᴴ with T = (I + diag(τ)·U)⁻¹·diag(τ), where U is the part of Vᴴ·V above
    the diagonal.
    """
    k, m = tau.size(-1), reflectors.size(-2)
    identity = reflectors.graph.range(0, m).unsqueeze(1).equals(reflectors.graph.range(0, k))
    v = (triangle(reflectors, False, -1).slice(-1, 0, k) + identity).shaped(
        [None] * reflectors.rank
    )
    scale = tau.unsqueeze(-1)
    coupling = scale * (v.adjoint() @ v)
    flags = {"upper": 1, "unit_diagonal": 1, "check": 0}
    t_vh = coupling.linalg("TriangularSolve", scale * v.adjoint(), **flags).shaped(v.shape)
    return x - (t_vh.adjoint() @ (v.adjoint() @ x) if adjoint else v @ (t_vh @ x))


@rule("linalg_householder_product")
def householder_product(call: Call, reflectors: Value, tau: Value) -> Value:
    return _reflect(reflectors, tau, eye(call, reflectors.size(-2), reflectors.size(-1)))


@rule("ormqr")
def multiply_by_reflectors(
    call: Call, reflectors: Value, tau: Value, x: Value, left: bool = True, transpose: bool = False
) -> Value:
    if left:
        return _reflect(reflectors, tau, x, transpose)
    return _like(_reflect(reflectors, tau, x.adjoint(), not transpose), call).adjoint()


@rule("linalg_eigh", "_linalg_eigh")
def eigh(_: Call, a: Value, uplo: str = "L", compute_v: bool = True) -> list[Value]:
    types, upper = [a.dtype.to_real(), a.dtype], uplo.upper() == "U"
    return _factor("Eigh", [a], types, upper=upper, symmetric_grad=True, check=True)[:2]


@rule("linalg_eig")
def eig(call: Call, a: Value) -> list[Value]:
    return _factor("Eig", [a], [call.dtype] * 2, check=True)[:2]


@rule("linalg_eigvals", "_linalg_eigvals")
def eigenvalues(call: Call, a: Value) -> Value:
    return eig(call, a)[0]


@rule("_linalg_svd")
def svd(_: Call, a: Value, full_matrices: bool = False, *_args: Any, **_kw: Any) -> list[Value]:
    types = [a.dtype, a.dtype.to_real(), a.dtype]
    return _factor("Svd", [a], types, full_matrices=full_matrices, check=True)[:3]


@rule("linalg_polar")
def polar(call: Call, a: Value) -> list[Value]:
    """H is made from U, and not from the singular values, so that its gradient holds at ties."""
    left, _, right = svd(call, a)
    u = _like(left @ right, call)
    return [u, _hermitian_part(_like(u.adjoint() @ a, call))]


def _hermitian_part(a: Value) -> Value:
    return (a + a.adjoint()) * 0.5


@rule("linalg_matrix_sqrth")
def hermitian_root(call: Call, a: Value) -> Value:
    """The gradient of Eigh is inexact at ties, so two derivatives are spelled out.

    In the basis of eigenvectors, a change E of A changes the root by D - D²/S, where D = E/S and
    Sᵢⱼ is the sum of the roots of two eigenvalues. E is zero, and only carries the gradient.
    """
    values, vectors = eigh(call, a.detach())
    v, roots = _like(vectors, call), call.cast(values.op("Max", 0).op("Sqrt"))
    sums = roots.unsqueeze(-1) + roots.unsqueeze(-2)
    sums = where(sums.equals(0), 1, sums)
    d = v.adjoint() @ _hermitian_part(_like(a - a.detach(), call)) @ v / sums
    return (v * roots.unsqueeze(-2) + v @ (d - d @ d / sums)) @ v.adjoint()


def _cutoffs(a: Value, atol: Tolerance, rtol: "Operand | None") -> tuple[Value, Value | None]:
    """The relative and the absolute one. PyTorch's default is not that of the operators."""
    graph, real = a.graph, a.dtype.to_real()
    absolute = None if atol is None else graph.value(atol, real)
    if rtol is not None:
        return graph.value(rtol, real), absolute
    order, eps = larger(a.size(-2), a.size(-1)), torch.finfo(real).eps
    default = order.to(real) * eps if isinstance(order, Value) else graph.value(order * eps, real)
    return where(absolute > 0, 0, default) if absolute else default, absolute


def _from_lower_triangle(a: Value) -> Value:
    below = triangle(a, False, -1)
    return below + below.adjoint() + triangle(triangle(a, False), True).to(a.dtype.to_real())


@rule("linalg_pinv.atol_rtol_tensor")
def pseudo_inverse(
    call: Call, a: Value, atol: Tolerance = None, rtol: Tolerance = None, hermitian: bool = False
) -> Value:
    if not hermitian:
        return a.linalg("Pinv", *_cutoffs(a, atol, rtol))

    def gradient(g: Value, x: Value) -> Value:
        """PyTorch reads the lower triangle, but gives the gradient of a general matrix."""
        gh, xh = _like(g, call).adjoint(), _like(x, call).adjoint()
        k = gh @ x
        return k @ xh - a @ x @ (k @ xh) - _like(x @ k, call).adjoint() + xh @ x @ (gh - k @ a)

    x = _from_lower_triangle(a).linalg("Pinv", *_cutoffs(a, atol, rtol))
    return x.with_gradients((a, gradient))


@rule("linalg_matrix_rank.atol_rtol_tensor", "linalg_matrix_rank.atol_rtol_float")
def matrix_rank(
    call: Call, a: Value, atol: Tolerance = None, rtol: Tolerance = None, hermitian: bool = False
) -> Value:
    relative, absolute = _cutoffs(a, atol, rtol)
    values = svd(call, _from_lower_triangle(a) if hermitian else a)[1]
    call.graph.require(values.equals(values), f"a matrix that is not finite has no rank{call.line}")
    cutoff = values.slice(-1, 0, 1) * relative.unsqueeze(-1)
    is_kept = values > (cutoff.op("Max", absolute.unsqueeze(-1)) if absolute else cutoff)
    return is_kept.to(torch.int64).op("ReduceSum", [-1], keepdims=0)


@rule("cofactor::lstsq")
def least_squares(call: Call, a: Value, b: Value, rtol: "Operand | None") -> list[Value]:
    inputs = [a, b, _cutoffs(a, None, rtol)[0]]
    return _factor("Lstsq", inputs, [a.dtype, torch.int32, a.dtype.to_real()], check=True)[:3]


@rule("linalg_matrix_exp")
def matrix_exp(_: Call, a: Value) -> Value:
    return a.linalg("MatrixExp")
