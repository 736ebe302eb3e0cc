"""The functions of numpy.linalg on Cofactor's kernels, for arrays of NumPy, PyTorch and CuPy.

Results belong to the library of the arguments and stay on their device. PyTorch's autograd goes
through them.
"""

from cofactor._core import LinAlgError
from cofactor.linalg._decompositions import cholesky, eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from cofactor.linalg._functions import (
    cholesky_update,
    logmh,
    polar,
    powmh,
    solve_discrete_are,
    solve_discrete_lyapunov,
    sqrtmh,
)
from cofactor.linalg._norms import cond, matrix_norm, matrix_rank, norm, vector_norm
from cofactor.linalg._products import (
    cross,
    diagonal,
    matmul,
    matrix_exp,
    matrix_power,
    matrix_transpose,
    multi_dot,
    outer,
    tensordot,
    trace,
    vecdot,
)
from cofactor.linalg._solving import det, inv, lstsq, pinv, slogdet, solve, tensorinv, tensorsolve

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_update",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "logmh",
    "lstsq",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "polar",
    "powmh",
    "qr",
    "slogdet",
    "solve",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
    "sqrtmh",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]
