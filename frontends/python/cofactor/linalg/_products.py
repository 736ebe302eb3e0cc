"""Products, powers and diagonals. Integers stay integers here."""

import operator
import string
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from cofactor import _core
from cofactor._arrays import Array
from cofactor._core import Value
from cofactor.linalg._eager import (
    as_array,
    eager,
    in_products,
    inexact,
    is_integral,
    node,
    normalized_axes,
    promoted,
)

_LARGEST_EXPONENT = 2**62  # of one graph


def matmul(x1: Array, x2: Array, /) -> Array:
    """x1 @ x2."""
    return _matmul(x1, x2)[0]


@eager
def _matmul(a: Value, b: Value) -> list[Value]:
    return [in_products(_product, a, b)]


def _product(a: Value, b: Value) -> Value:
    return node("MatMul", a, b)[0]


def multi_dot(arrays: Sequence[Array], *, out: Array | None = None) -> Array:
    """The product of a chain of matrices, in the cheapest order. The ends may be vectors."""
    chain = [as_array(array) for array in arrays]
    ranks = [array.ndim for array in chain]
    if len(ranks) < 2 or {*ranks} - {1, 2} or 1 in ranks[1:-1]:
        raise ValueError(f"multi_dot needs a chain of matrices, not arrays of the ranks {ranks}")
    sizes = [array.shape[0] if array.ndim == 2 else 1 for array in chain[:-1]]
    sizes += [*chain[-1].shape, 1][:2]

    # For each chain[begin:end], the multiplications that it takes, and where to split it for that.
    best = {(begin, begin + 1): (0, begin) for begin in range(len(chain))}
    for length in range(2, len(chain) + 1):
        for begin, end in enumerate(range(length, len(chain) + 1)):
            outer_size = sizes[begin] * sizes[end]
            for cut in range(begin + 1, end):
                cost = best[begin, cut][0] + best[cut, end][0] + outer_size * sizes[cut]
                if cut == begin + 1 or cost < best[begin, end][0]:
                    best[begin, end] = cost, cut

    def product(begin: int, end: int) -> Array:
        cut = best[begin, end][1]
        return chain[cut] if cut == begin else matmul(product(begin, cut), product(cut, end))

    if out is None:
        return product(0, len(chain))
    out[...] = product(0, len(chain))
    return out


def matrix_power(a: Array, n: int) -> Array:
    """Each matrix to an integer power, which may be negative."""
    exponent = operator.index(n)
    if abs(exponent) >= _LARGEST_EXPONENT:
        high, low = divmod(abs(exponent), _LARGEST_EXPONENT)
        base = matrix_power(a, -1) if exponent < 0 else a
        (step,) = _matrix_power(base, exponent=_LARGEST_EXPONENT)
        return matmul(matrix_power(step, high), matrix_power(base, low))
    return _matrix_power(a, exponent=exponent)[0]


@eager
def _matrix_power(a: Value, *, exponent: int) -> list[Value]:
    if a.dtype == "bool" and exponent > 2:
        # Each product is brought back to bool, since counts of paths could wrap to 0.
        power = a
        for bit in f"{exponent:b}"[1:]:
            power = in_products(_product, power, power)
            power = in_products(_product, power, a) if bit == "1" else power
        return [power]
    base = inexact(a)[0] if exponent < 0 else a
    return [in_products(lambda x: _core.matrix_power(x, exponent), base)]


def matrix_exp(a: Array) -> Array:
    """The exponential of each matrix. NumPy has no such function."""
    return _matrix_exp(a)[0]


@eager
def _matrix_exp(a: Value) -> list[Value]:
    return node("MatrixExp", *inexact(a))


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """Σ conj(x1)·x2 along an axis."""
    return _vecdot(x1, x2, axis=axis)[0]


@eager
def _vecdot(a: Value, b: Value, *, axis: int) -> list[Value]:
    a, b = (_core.move_axis(x, axis, -1) for x in promoted(a, b))
    dots = in_products(_product, _core.unsqueeze(_core.conj(a), [-2]), _core.unsqueeze(b, [-1]))
    return [_core.squeeze(dots, [-2, -1])]


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The cross products of vectors of three elements."""
    return _cross(x1, x2, axis=axis)[0]


@eager
def _cross(a: Value, b: Value, *, axis: int) -> list[Value]:
    a, b = (_core.move_axis(x, axis, -1) for x in promoted(a, b))
    return [_core.move_axis(_core.cross(a, b, -1), -1, axis)]


def outer(x1: Array, x2: Array, /) -> Array:
    """The matrix of the products of two vectors' elements."""
    return _einsum(x1, x2, equation="i,j->ij")[0]


def tensordot(
    x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Array:
    """Contracts two lists of axes, or the last `axes` of x1 with the first of x2."""
    a, b = as_array(x1), as_array(x2)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    of_a, of_b = normalized_axes(of_a, a.ndim), normalized_axes(of_b, b.ndim)
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"axes {of_a} of {tuple(a.shape)} and {of_b} of {tuple(b.shape)} differ")
    left = string.ascii_letters[: a.ndim]
    shared = {j: left[i] for i, j in zip(of_a, of_b, strict=True)}
    right = "".join(shared.get(j, string.ascii_letters[a.ndim + j]) for j in range(b.ndim))
    kept = "".join(letter for letter in left + right if letter not in shared.values())
    return _einsum(a, b, equation=f"{left},{right}->{kept}")[0]


@eager
def _einsum(*operands: Value, equation: str) -> list[Value]:
    return [in_products(lambda *wide: _core.einsum(equation, wide), *operands)]


def matrix_transpose(x: Array, /) -> Array:
    """A copy with the last two axes swapped."""
    return _matrix_transpose(x)[0]


@eager
def _matrix_transpose(x: Value) -> list[Value]:
    return [_core.matrix_transpose(x)]


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """A copy of a diagonal of each matrix. A positive offset lies above the main one."""
    return _diagonal(x, offset=offset)[0]


@eager
def _diagonal(x: Value, *, offset: int) -> list[Value]:
    return [_core.diagonal(x, offset)]


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of each matrix."""
    return _trace(x, offset=offset, dtype=None if dtype is None else np.dtype(dtype).name)[0]


@eager
def _trace(x: Value, *, offset: int, dtype: str | None) -> list[Value]:
    if dtype is None and is_integral(x):
        dtype = "uint64" if x.dtype.startswith("u") else "int64"
    return [_core.sum(_core.diagonal(_core.cast(x, dtype or x.dtype), offset), [-1], False)]
