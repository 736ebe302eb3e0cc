"""Products, factorisations and solves."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._graph import LINALG, Value, with_first
from .._translate import Call, UnsupportedError, composite, rule, translate
from .calls import with_jax_gradient


def _free_axes(x: Value, *others: Any) -> list[int]:
    return [i for i in with_first(x.lead, x.rank) if not any(i in axes for axes in others)]


@rule("dot_general")
def _dot(call: Call, a: Value, b: Value) -> Value:
    """The operand that has more free axes, or a longer first one, is taken to hold a batch from
    vmap. It goes on the left, with those axes in front."""
    summed, batches = call["dimension_numbers"]
    dtype = np.int64 if call.dtype.kind in "biu" else jnp.result_type(a.dtype, b.dtype, call.dtype)
    sides, count = [], len(batches[0])
    for x, inner, batch in zip((a, b), summed, batches, strict=True):
        free = _free_axes(x, inner, batch)
        labels = [count + sorted(free).index(axis) for axis in free]
        count += len(free)
        sizes = [x.shape[axis] for axis in free]
        sides.append((x.to(dtype), batch, free, inner, sizes, labels))
    sides.sort(key=lambda side: (len(side[4]), side[4][:1]), reverse=True)
    (a, a_batch, a_free, a_inner, rows, first), (b, b_batch, b_free, b_inner, columns, last) = sides
    outer, depth = call.shape[: len(a_batch)], math.prod(a.shape[axis] for axis in a_inner)
    height = [math.prod(rows)] if outer or not rows else rows
    a = a.permute([*a_batch, *a_free, *a_inner]).reshape([*outer, *height, depth])
    b = b.permute([*b_batch, *b_inner, *b_free]).reshape([*outer, depth, math.prod(columns)])
    y = a.op("MatMul", b, shape=[*a.shape[:-1], b.shape[-1]]).reshape([*outer, *rows, *columns])
    return y.labelled([*range(len(outer)), *first, *last])


def _swapped(a: Value) -> Value:
    return a.permute([*range(a.rank - 2), a.rank - 1, a.rank - 2])


def matrix_node(op: str, inputs: list[Value], kinds: Any, **attributes: int) -> list[Value]:
    """A matrix that fails gives NaN, as in JAX."""
    flags = {name: int(flag) for name, flag in attributes.items()}
    if op not in ("Det", "MatrixExp", "Qr", "Slogdet"):
        flags["check"] = 0
    return inputs[0].graph.apply(op, inputs, kinds, domain=LINALG, **flags)


@rule("cholesky")
def _cholesky(call: Call, a: Value) -> list[Value]:
    """JAX's gradient is neither symmetric nor triangular."""
    factor = matrix_node("Cholesky", [a], call.kinds)
    return with_jax_gradient(call, [a], factor) if call.graph.order else factor


@rule("triangular_solve")
def _triangular_solve(call: Call, a: Value, b: Value) -> list[Value]:
    a = a.conj() if call["conjugate_a"] else a
    return matrix_node(
        "TriangularSolve",
        [_swapped(a) if call["transpose_a"] else a, b],
        call.kinds,
        upper=call["lower"] == call["transpose_a"],
        left=call["left_side"],
        unit_diagonal=call["unit_diagonal"],
    )


def _permutation(pivots: Array, size: int) -> Array:
    def swap(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        here, there = (jnp.arange(size) == i[..., None] for i in step)
        a, b = ((order * mask).sum(-1, order.dtype, keepdims=True) for mask in (here, there))
        return jnp.where(here, b, jnp.where(there, a, order)), None

    order = jnp.broadcast_to(jnp.arange(size, dtype=jnp.int32), (*pivots.shape[:-1], size))
    return lax.scan(swap, order, (jnp.arange(pivots.shape[-1]), jnp.moveaxis(pivots, -1, 0)))[0]


composite("lu_pivots_to_permutation")(lambda call, x: _permutation(x, call["permutation_size"]))


@rule("lu")
def _lu(call: Call, a: Value) -> list[Value]:
    factors, pivots = matrix_node("LuFactor", [a], call.kinds[:2])
    pivots = pivots - 1
    return [factors, pivots, *call.inline(lambda x: _permutation(x, a.shape[-2]), pivots)]


@rule("qr")
def _qr(call: Call, a: Value) -> list[Value]:
    if call["pivoting"]:
        raise UnsupportedError("pivoting is not supported")
    return matrix_node("Qr", [a], call.kinds, complete=call["full_matrices"])


def _refuse_subset(call: Call, a: Value) -> None:
    if call["subset_by_index"] not in (None, (0, min(a.shape[-2:]))):
        raise UnsupportedError("subset_by_index is not supported")


@rule("eigh")
def _eigh(call: Call, a: Value) -> list[Value]:
    _refuse_subset(call, a)
    return matrix_node("Eigh", [a], call.kinds[::-1], upper=not call["lower"])[::-1]


@rule("eig")
def _eig(call: Call, a: Value) -> list[Value]:
    if call["compute_left_eigenvectors"]:
        raise UnsupportedError("left eigenvectors are not supported")
    return matrix_node("Eig", [a], call.kinds)


@rule("svd")
def _svd(call: Call, a: Value) -> list[Value]:
    _refuse_subset(call, a)
    if not call["compute_uv"]:
        left = a.dtype, (*a.shape[:-1], call.shape[-1])
        return matrix_node("Svd", [a], [left, *call.kinds])[1:]
    values, left, right = call.kinds
    u, s, vh = matrix_node("Svd", [a], [left, values, right], full_matrices=call["full_matrices"])
    return [s, u, vh]


def _matrix_axes(matvec: Any) -> tuple[list[int], list[int]] | None:
    """If `matvec` multiplies x by a stack of matrices: the axes of the stack, as batch, rows and
    columns, and the axes of x that the batch and the columns meet."""
    a, x = matvec.invars
    axes = {a: [~i for i in range(a.aval.ndim)], x: list(range(x.aval.ndim))}
    found = None
    for equation in matvec.eqns:
        name, parameters = equation.primitive.name, equation.params
        if name == "transpose":
            result = [axes[equation.invars[0]][i] for i in parameters["permutation"]]
        elif name == "reduce_sum" and not parameters["axes"]:
            result = axes[equation.invars[0]]
        elif name == "dot_general" and not found:
            sides = [
                (
                    [axes[v][i] for i in (*batch, *inner)],
                    [k for i, k in enumerate(axes[v]) if i not in (*batch, *inner)],
                )
                for v, inner, batch in zip(
                    equation.invars, *parameters["dimension_numbers"], strict=True
                )
            ]
            (of_a, rows), (of_x, _) = sorted(sides)
            if len(rows) != 1 or len(parameters["dimension_numbers"][0][0]) != 1:
                return None
            found = [~i for i in (*of_a[:-1], *rows, of_a[-1])], of_x
            result = [k if k >= 0 else of_x[-1] for k in (*of_x[:-1], *sides[0][1], *sides[1][1])]
        else:
            return None
        axes[equation.outvars[0]] = result
    return found if axes[matvec.outvars[0]] == axes[x] else None


@rule("custom_linear_solve")
def _linear_solve(call: Call, *inputs: Value) -> list[Value]:
    """JAX's own solve by LU becomes Solve. Any other runs as written, with JAX's gradient."""
    lengths, jaxprs = call["const_lengths"], call["jaxprs"]
    is_by_lu = "jax/_src/lax/linalg.py" in jaxprs.solve.jaxpr.debug_info.func_src_info
    if is_by_lu and lengths.matvec == 1 and (axes := _matrix_axes(jaxprs.matvec.jaxpr)):
        a, b = inputs[0].permute(axes[0]), inputs[-1]
        order = [*axes[1], *_free_axes(b, axes[1])]
        b = b.permute(order)
        columns = b.reshape([*a.shape[:-1], math.prod(b.shape[a.rank - 1 :])])
        (x,) = matrix_node("Solve", [a, columns], [(b.dtype, columns.shape)])
        return [x.reshape(b.shape).labelled(order)]
    start = lengths.matvec + lengths.vecmat
    operands = [*inputs[start : start + lengths.solve], *inputs[sum(lengths) :]]
    return with_jax_gradient(call, inputs, translate(call.graph, jaxprs.solve, operands))
