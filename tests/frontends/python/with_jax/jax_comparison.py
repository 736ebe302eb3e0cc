"""Compares cofactor.jax.jit with jax.jit."""

import jax
import jax.numpy as jnp
import numpy as np

import cofactor


def normal(*shape, dtype=np.float64):
    parts = np.random.default_rng(shape).normal(size=(2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def assert_same(found, expected, tolerance=None):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, y), z in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True
    ):
        assert (y.shape, y.dtype) == (z.shape, z.dtype), path
        if not jnp.issubdtype(y.dtype, jnp.inexact):
            np.testing.assert_array_equal(y, z, err_msg=str(path))
            continue
        limit = tolerance or float(jnp.finfo(y.dtype).eps) ** 0.65
        wide = [np.asarray(x).astype(complex if x.dtype.kind == "c" else float) for x in (y, z)]
        np.testing.assert_allclose(*wide, rtol=limit, atol=limit, err_msg=str(path))


def agrees(f, *args, gradient=True, tolerance=None):
    """In the results, and in the gradient of a weighted sum of them."""

    def both(g):
        def loss(*xs):
            results = g(*xs)
            inexact = [y for y in jax.tree.leaves(results) if jnp.issubdtype(y.dtype, jnp.inexact)]
            return sum((y * normal(*y.shape, dtype=y.dtype)).real.sum() for y in inexact), results

        wrt = [i for i, x in enumerate(args) if jnp.issubdtype(jnp.result_type(x), jnp.inexact)]
        return jax.jit(jax.grad(loss, wrt, has_aux=True) if gradient else g)(*args)

    assert_same(both(cofactor.jax.jit(f)), both(f), tolerance)
