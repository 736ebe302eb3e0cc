"""Convolutions, pooling and Fourier transforms."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._graph import LINALG, Value, with_first
from .._translate import Call, composite, rule
from .arrays import pad


@rule("conv_general_dilated")
def _convolve(call: Call, x: Value, kernel: Value) -> Value:
    of_x, of_kernel, of_y = call["dimension_numbers"]
    x, kernel = x.to(call.dtype).permute(of_x), kernel.to(call.dtype).permute(of_kernel)
    if (groups := call["batch_group_count"]) > 1:  # which become groups of channels
        count, channels, *image = x.shape
        x = x.reshape([groups, count // groups, channels, *image])
        x = x.permute(with_first(1, x.rank)).reshape([count // groups, groups * channels, *image])
    before, after = np.array(call["padding"]).T
    inner = zip(
        np.minimum(before, 0).tolist(),
        np.minimum(after, 0).tolist(),
        call["lhs_dilation"],
        strict=True,
    )
    x = pad(x, x.like(0), [(0, 0, 0)] * 2 + [(low, high, step - 1) for low, high, step in inner])
    return x.op(
        "Conv",
        kernel,
        shape=[call.shape[axis] for axis in of_y],
        strides=call["window_strides"],
        pads=np.maximum([*before, *after], 0).tolist(),
        dilations=call["rhs_dilation"],
        group=groups * call["feature_group_count"],
    ).labelled(of_y)


def _pool(kind: str, x: Array, parameters: dict[str, Any]) -> Array:
    """One axis at a time, from the last. So of equal extremes the first gets the gradient."""
    integral = jnp.issubdtype(x.dtype, jnp.integer)
    low, high = (jnp.iinfo(x.dtype).min, jnp.iinfo(x.dtype).max) if integral else (-np.inf, np.inf)
    steps: dict[str, tuple[Any, Callable[[Array, Array], Array]]] = {
        "sum": (0, lax.add),
        "max": (low, lambda a, b: jnp.where((b > a) | (b != b), b, a)),
        "min": (high, lambda a, b: jnp.where((b < a) | (b != b), b, a)),
    }
    fill, step = steps[kind]
    spacing, dilations = (
        parameters.get(f"{of}_dilation", [1] * x.ndim) for of in ("base", "window")
    )
    widths = [(*ends, n - 1) for ends, n in zip(parameters["padding"], spacing, strict=True)]
    x = lax.pad(x, np.array(fill, x.dtype), widths)
    for axis in reversed(range(x.ndim)):
        taps = range(0, parameters["window_dimensions"][axis] * dilations[axis], dilations[axis])
        length, stride = x.shape[axis] - taps[-1], parameters["window_strides"][axis]
        x = functools.reduce(step, [lax.slice_in_dim(x, i, i + length, stride, axis) for i in taps])
    return x


@composite("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def _reduce_window(call: Call, x: Array) -> Array:
    return _pool(call.equation.primitive.name[-3:], x, call.equation.params)


def _extreme(call: Call) -> Callable[[Array], Array]:
    kind = {"ge": "max", "le": "min"}[call["select_prim"].name]
    return lambda x: _pool(kind, x, call.equation.params)


composite("select_and_scatter_add")(lambda call, g, x: jax.vjp(_extreme(call), x)[1](g))
composite("select_and_gather_add")(lambda call, t, x: jax.jvp(_extreme(call), [x], [t])[1])


@rule("fft")
def _fft(call: Call, x: Value) -> Value:
    """ONNX's DFT has a last axis for the real and imaginary parts."""
    kind, lengths = call["fft_type"], call["fft_lengths"]
    *others, last = range(x.rank - len(lengths), x.rank)
    inverse = int(kind in (lax.FftType.IFFT, lax.FftType.IRFFT))
    if kind == lax.FftType.RFFT:
        y = x.reshape([*x.shape, 1]).op("DFT", None, last, shape=[*call.shape, 2], onesided=1)
    else:
        parts = np.finfo(x.dtype).dtype, (*x.shape, 2)
        (y,) = call.graph.apply("ViewAsReal", [x], [parts], domain=LINALG)
    for axis in [*others, last] if kind in (lax.FftType.FFT, lax.FftType.IFFT) else others:
        y = y.op("DFT", None, axis, shape=y.shape, inverse=inverse)
    if kind != lax.FftType.IRFFT:
        return call.graph.apply("ViewAsComplex", [y], call.kinds, domain=LINALG)[0]
    y = y.op("DFT", lengths[-1], last, shape=[*call.shape, 1], inverse=1, onesided=1)
    return y.reshape(call.shape)
