"""Special functions, for which ONNX has no operators."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from .._translate import Call, composite

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def _widened(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


@composite("erfc")
def _erfc(_: Call, x: Array) -> Array:
    """Where 1 - erf cancels, Laplace's continued fraction. Both give 0 from 30 on."""
    x = _widened(x)
    start, terms = (2.0, 56) if x.dtype == jnp.float64 else (1.25, 28)
    far = fraction = jnp.where(x > start, jnp.minimum(x, 30), start)
    for k in range(terms, 0, -1):
        fraction = far + k / 2 / fraction
    return jnp.where(x > start, jnp.exp(-far * far) / fraction / math.sqrt(math.pi), 1 - lax.erf(x))


@composite("erf_inv")
def _inverse_erf(_: Call, x: Array) -> Array:
    """By the normal quantile. Near 0, a step of Newton's method restores what 1 - |x| lost."""
    x = _widened(x)
    y = jnp.where(x < 0, 1, -1) * ndtri((1 - jnp.abs(x)) / 2) / math.sqrt(2)
    near = jnp.where(jnp.abs(x) < 0.5, y, 0)
    better = near - (lax.erf(near) - x) * jnp.exp(near * near) * (math.sqrt(math.pi) / 2)
    return jnp.where(jnp.abs(x) < 0.5, better, y)


@composite("lgamma")
def _log_gamma(_: Call, x: Array) -> Array:
    """Stirling's series from 8 on, the recurrence below that, and the reflection below 0."""
    x = _widened(x)
    z = jnp.where(x < 0, 1 - x, x)
    small = jnp.where(z < 8, z, 1)
    steps = jnp.where(z < 8, jnp.log(math.prod(small + k for k in range(8))), 0)
    z = jnp.where(z < 8, z + 8, z)
    series = sum(c * (1 / z) ** (2 * k + 1) for k, c in enumerate(_STIRLING))
    y = (z - 0.5) * (jnp.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series - steps
    sine = jnp.abs(jnp.sin(math.pi * jnp.where(x < 0, x - jnp.round(x), 0.5)))
    return jnp.where(jnp.isinf(x), jnp.inf, jnp.where(x < 0, jnp.log(math.pi / sine) - y, y))


@composite("digamma")
def _digamma(call: Call, x: Array) -> Array:
    slope = jax.jvp(lambda x: _log_gamma(call, x), (x,), (jnp.ones_like(x),))[1]
    return jnp.where((x <= 0) & (x == jnp.round(x)), jnp.nan, jnp.where(x == jnp.inf, x, slope))
