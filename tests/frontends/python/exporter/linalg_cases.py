"""torch.linalg and its older spellings. No result depends on the phase of a vector."""

import torch
from torch import linalg


def outer(vectors):
    """The projector onto each column."""
    return vectors.unsqueeze(-2) * vectors.conj().unsqueeze(-3)


def terms(u, s, vh):
    """Each s·u·vᴴ of an SVD, and the projectors onto all of U and V."""
    k = s.shape[-1]
    return s, (u[..., :k] * s.unsqueeze(-2) ** 2) @ vh[..., :k, :], u @ u.mH, vh.mH @ vh


def eigen(values, vectors):
    """Sums over the pairs, so in no order."""
    return values.exp().sum(-1), (outer(vectors) * values[:, None, None]).sum(-1)


def hermitian(a):
    """PyTorch's gradient of a complex Cholesky has a part that no Hermitian change can see."""
    return (a + a.mH) / 2 if a.is_complex() else a


def lu_solves(a, rhs, lhs):
    factors = linalg.lu_factor(a)
    return [
        linalg.lu_solve(*factors, rhs if left else lhs, left=left, adjoint=adjoint)
        for left in (True, False)
        for adjoint in (True, False)
    ]


def triangular_solves(a, rhs, lhs):
    return [
        linalg.solve_triangular(a, rhs, upper=True),
        linalg.solve_triangular(a, rhs, upper=False, unitriangular=True),
        linalg.solve_triangular(a, lhs, upper=False, left=False),
    ]


ELIMINATION = {
    "inv": lambda a: linalg.inv(a),
    "inverse": lambda a: a.inverse(),
    "inv_ex": lambda a: (linalg.inv_ex(a), linalg.inv_ex(a, check_errors=True)),
    "solve": lambda a, rhs: linalg.solve(a, rhs),
    "solve_vectors": lambda a, v, w: (linalg.solve(a, v), linalg.solve(a, w)),
    "solve_broadcast": lambda single, rhs: linalg.solve(single, rhs),
    "solve_right": lambda a, lhs: linalg.solve(a, lhs, left=False),
    "solve_ex": lambda a, rhs: linalg.solve_ex(a, rhs),
    "det": lambda a: (linalg.det(a), torch.det(a)),
    "slogdet": lambda a: (linalg.slogdet(a), torch.slogdet(a)),
    "logdet": lambda spd: torch.logdet(spd),
    "lu_factor": lambda c: (linalg.lu_factor(c), linalg.lu_factor_ex(c)),
    "lu_factor_tall": lambda tall: linalg.lu_factor(tall),
    "lu": lambda c: linalg.lu(c),
    "lu_tall": lambda tall: linalg.lu(tall),
    "lu_wide": lambda wide: linalg.lu(wide),
    "lu_unpack": lambda c: torch.lu_unpack(*linalg.lu_factor(c)),
    "lu_solve": lu_solves,
    "old_lu": lambda a, rhs: torch.lu_solve(rhs, *torch.lu(a)),
    "cholesky": lambda spd: (linalg.cholesky(hermitian(spd)), linalg.cholesky_ex(spd).info),
    "cholesky_ex": lambda spd: linalg.cholesky_ex(hermitian(spd), upper=True).L,
    "cholesky_solve": lambda spd, rhs: torch.cholesky_solve(rhs, linalg.cholesky(spd)),
    "cholesky_solve_upper": lambda spd, rhs: rhs.cholesky_solve(linalg.cholesky(spd).mH, True),
    "cholesky_inverse": lambda spd: torch.cholesky_inverse(linalg.cholesky(spd).mH, upper=True),
    "solve_triangular": triangular_solves,
    "triangular_solve": lambda a, rhs: torch.triangular_solve(rhs, a, transpose=True)[0],
    "matrix_power": lambda a: [linalg.matrix_power(a, n) for n in (-2, 0, 1, 5)],
    "tensorinv": lambda single: linalg.tensorinv(single.unsqueeze(-1), ind=1),
    "tensorsolve": lambda single, w: linalg.tensorsolve(single.unsqueeze(0), w, dims=(0,)),
}

DECOMPOSITIONS = {
    "qr": lambda tall, wide: (linalg.qr(tall), linalg.qr(wide, mode="complete")),
    "qr_r": lambda tall: linalg.qr(tall.detach(), mode="r"),
    "householder_product": lambda tall, v: linalg.householder_product(tall, v),
    "orgqr": lambda tall, v: torch.orgqr(tall, v[:, :2]),
    "ormqr": lambda tall, v, long_rhs: (
        torch.ormqr(tall, v, long_rhs),
        torch.ormqr(tall, v, long_rhs, transpose=True),
        torch.ormqr(tall, v, long_rhs.mT, left=False),
    ),
    "eigh": lambda c: outer(linalg.eigh(c).eigenvectors),
    "eigh_upper": lambda c: eigen(*linalg.eigh(c, UPLO="U")),
    "eigvalsh": lambda c: (linalg.eigvalsh(c), linalg.eigvalsh(c, "U")),
    "eig": lambda c: eigen(*linalg.eig(c)),
    "eigvals": lambda c: linalg.eigvals(c).exp().sum(-1),
    "svd": lambda tall: terms(*linalg.svd(tall, full_matrices=False)),
    "svd_full": lambda wide: terms(*linalg.svd(wide))[:3],
    "old_svd": lambda tall: (outer(torch.svd(tall).V), torch.svd(tall, compute_uv=False).S),
    "svdvals": lambda wide: linalg.svdvals(wide),
    "pinv": lambda tall: (linalg.pinv(tall), torch.pinverse(tall)),
    "pinv_tolerances": lambda tall, v: (
        linalg.pinv(tall.detach(), rtol=0.5),
        linalg.pinv(tall.detach(), atol=2.0),
        linalg.pinv(tall.detach(), rcond=0.5),
        linalg.pinv(tall.detach(), atol=v[:, 0].detach().abs() + 1),
    ),
    "pinv_hermitian": lambda spd, c: [linalg.pinv(x, hermitian=True) for x in (spd, c.detach())],
    "lstsq": lambda tall, long_rhs: linalg.lstsq(tall, long_rhs),
    "lstsq_vectors": lambda wide, v: linalg.lstsq(wide, v, driver="gelsd"),
    "lstsq_residuals": lambda tall, long_rhs: linalg.lstsq(tall, long_rhs, driver="gels"),
    "lstsq_cutoff": lambda wide, rhs: linalg.lstsq(
        wide.detach(), rhs.detach(), 0.6, driver="gelss"
    ),
    "matrix_rank": lambda rhs: (
        linalg.matrix_rank(rhs @ rhs.mH),
        linalg.matrix_rank(rhs @ rhs.mH, hermitian=True),
        linalg.matrix_rank(rhs, atol=1.5),
        linalg.matrix_rank(rhs, rtol=0.6),
        linalg.matrix_rank(rhs, tol=1.5),
    ),
    "matrix_exp": lambda c: (linalg.matrix_exp(c), c.matrix_exp()),
}

ORDERS = ("fro", "nuc", torch.inf, -torch.inf, 1, -1, 2, -2)

NORMS_AND_PRODUCTS = {
    "vector_norm": lambda x: [
        linalg.vector_norm(x, order, dim=1) for order in (2, 1, 0, 3, 0.5, -2, *ORDERS[2:4])
    ],
    "matrix_norm": lambda x: [linalg.matrix_norm(x, order) for order in ORDERS],
    "matrix_norm_axes": lambda x: linalg.matrix_norm(x, "nuc", dim=(2, 0), keepdim=True),
    "norm": lambda x: (linalg.norm(x), linalg.norm(x, 1, (0, 2), True), linalg.norm(x, dim=-1)),
    "old_norm": lambda x: (x.norm(), x.norm(1, 1), torch.norm(x, "nuc", (1, 2))),
    "cond": lambda a: [linalg.cond(a), *(linalg.cond(a.detach(), order) for order in ORDERS)],
    "cross": lambda triples: (
        linalg.cross(triples, triples[:1] ** 2),
        triples.cross(1 / triples, 2),
    ),
    "matmul": lambda tall, rhs, w: (linalg.matmul(tall, rhs), tall @ w, w @ rhs, w @ w),
    "vecdot": lambda x, y: linalg.vecdot(x, y, dim=1),
    "multi_dot": lambda v, single, w: linalg.multi_dot([v, single, single, w]),
    "vander": lambda v: linalg.vander(v, N=4),
    "diagonal": lambda x: (linalg.diagonal(x), linalg.diagonal(x, offset=-2), x.diagonal(1, 2, 0)),
    "trace": lambda single: single.trace(),
    "einsum": lambda x, y, c: (torch.einsum("bij,bik->bjk", x, y.conj()), torch.einsum("...ii", c)),
    "outer": lambda w: (torch.outer(w, w), torch.vdot(w, w * w), torch.inner(w, w)),
    "kron": lambda single: torch.kron(single, single),
    "baddbmm": lambda long_rhs, tall, rhs: torch.baddbmm(long_rhs, tall, rhs, beta=2, alpha=3),
}

# Only newer versions of PyTorch have these.
if hasattr(linalg, "polar"):
    DECOMPOSITIONS["polar"] = lambda tall: linalg.polar(tall)
if hasattr(linalg, "matrix_sqrth"):
    DECOMPOSITIONS["matrix_sqrth"] = lambda spd, rhs: (
        linalg.matrix_sqrth(spd),
        linalg.matrix_sqrth(rhs @ rhs.mH + torch.eye(rhs.shape[1])),  # with ties
    )
