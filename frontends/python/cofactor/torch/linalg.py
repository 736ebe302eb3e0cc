"""torch.linalg, with the factorisations and solvers computed by Cofactor.

Signatures, results and exceptions are PyTorch's. Any other name, such as `norm`, is PyTorch's own.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, return_types

from cofactor import linalg
from cofactor._core import Value
from cofactor.linalg._eager import eager, node

# ruff: noqa: N803


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(torch.linalg, name)


@eager
def _operator(*inputs: Value, op: str, **attributes: Any) -> list[Value]:
    """`info` comes last. For PyTorch, a matrix that is not finite is a failure only of Cholesky."""
    *results, info = node(op, *inputs, **attributes)
    if op == "Cholesky":
        return results + node("Abs", info)
    return results + node("Max", info, *node("Sub", info, info))


def _factor(op: str, *inputs: Tensor, **attributes: bool) -> list[Tensor]:
    return _operator(*_inexact(*inputs), op=op, **attributes)


def _inexact(*tensors: Tensor) -> list[Tensor]:
    """Where NumPy's functions would convert a type, PyTorch's refuse it."""
    types = [
        torch.float32
        if x.element_size() == 2 and torch.is_autocast_enabled(x.device.type)
        else x.dtype
        for x in tensors
        if x.is_floating_point() or x.is_complex()
    ]
    if len(types) < len(tensors) or any(dtype != types[0] for dtype in types):
        found = ", ".join(str(x.dtype) for x in tensors)
        raise RuntimeError(f"expected one floating-point or complex type, but got {found}")
    return list(tensors)


def _into(out: Any, result: Any) -> Any:
    if out is None:
        return result
    if not isinstance(result, Tensor):
        return type(result)([_into(*pair) for pair in zip(out, result, strict=True)])
    if result.requires_grad:
        raise RuntimeError(
            "functions with out=... arguments don't support automatic differentiation"
        )
    if not torch.can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"a result of {result.dtype} cannot be written to {out.dtype}")
    return out.resize_(result.shape).copy_(result)


def _of_matrix(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def call(A: Tensor, *, out: Tensor | None = None) -> Any:
        return _into(out, function(*_inexact(A)))

    return call


inv = _of_matrix(linalg.inv)
det = _of_matrix(linalg.det)
eigvals = _of_matrix(linalg.eigvals)
matrix_exp = _of_matrix(linalg.matrix_exp)


def inv_ex(A: Tensor, *, check_errors: bool = False, out: Any = None) -> Any:
    return _into(out, return_types.linalg_inv_ex(_factor("Inverse", A, check=check_errors)))


def slogdet(A: Tensor, *, out: Any = None) -> Any:
    return _into(out, return_types.linalg_slogdet(tuple(linalg.slogdet(*_inexact(A)))))


def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Any = None) -> Any:
    return _into(out, solve_ex(A, B, left=left, check_errors=True)[0])


def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Any = None
) -> Any:
    has_vectors = B.ndim == 1 or (B.ndim == A.ndim - 1 and B.shape == A.shape[:-1])
    if has_vectors and not left:
        raise RuntimeError("with left=False, B cannot be a vector or a batch of vectors")
    a, b = (A, B.unsqueeze(-1) if has_vectors else B) if left else (A.mT, B.mT)
    x, info = _factor("Solve", a, b, check=check_errors)
    x = x.squeeze(-1) if has_vectors else x if left else x.mT
    return _into(out, return_types.linalg_solve_ex((x, info)))


def solve_triangular(
    input: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Any = None,
) -> Any:
    x, _ = _factor("TriangularSolve", input, B, upper=upper, left=left, unit_diagonal=unitriangular)
    return _into(out, x)


def cholesky(input: Tensor, *, upper: bool = False, out: Any = None) -> Any:
    return _into(out, linalg.cholesky(*_inexact(input), upper=upper))


def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Any = None
) -> Any:
    results = _factor("Cholesky", input, upper=upper, symmetric_grad=True, check=check_errors)
    return _into(out, return_types.linalg_cholesky_ex(results))


def lu_factor(A: Tensor, *, pivot: bool = True, out: Any = None) -> Any:
    factors, pivots, _ = lu_factor_ex(A, pivot=pivot, check_errors=True)
    return _into(out, return_types.linalg_lu_factor((factors, pivots)))


def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Any = None
) -> Any:
    if not pivot:
        return torch.linalg.lu_factor_ex(A, pivot=False, check_errors=check_errors, out=out)
    return _into(out, return_types.linalg_lu_factor_ex(_factor("LuFactor", A, check=check_errors)))


def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Any = None,
) -> Any:
    _inexact(LU, B)
    x, _ = _operator(LU, pivots, B if left else B.mH, op="LuSolve", adjoint=adjoint == left)
    return _into(out, x if left else x.mH.resolve_conj())


def qr(A: Tensor, mode: str = "reduced", *, out: Any = None) -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f'the mode is "reduced", "complete" or "r", not {mode!r}')
    q, r = linalg.qr(_inexact(A)[0], "complete" if mode == "complete" else "reduced")
    return _into(out, return_types.linalg_qr((r.new_empty(0) if mode == "r" else q, r)))


def eigh(input: Tensor, UPLO: str = "L", *, out: Any = None) -> Any:
    return _into(out, return_types.linalg_eigh(tuple(linalg.eigh(_inexact(input)[0], UPLO))))


def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Any = None) -> Any:
    return _into(out, linalg.eigvalsh(_inexact(input)[0], UPLO))


def eig(input: Tensor, *, out: Any = None) -> Any:
    return _into(out, return_types.linalg_eig(tuple(linalg.eig(*_inexact(input)))))


def svd(
    A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Any = None
) -> Any:
    """`driver` has no effect."""
    return _into(out, return_types.linalg_svd(tuple(linalg.svd(_inexact(A)[0], full_matrices))))


def svdvals(A: Tensor, *, driver: str | None = None, out: Any = None) -> Any:
    return _into(out, linalg.svdvals(*_inexact(A)))
