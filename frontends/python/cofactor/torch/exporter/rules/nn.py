"""Layers. Those that have no rule here are decomposed by PyTorch."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ..errors import UnsupportedError
from ..graph import Operand, Size, Value, where
from .registry import Call, rule


@rule("gelu")
def gelu(_: Call, x: Value, approximate: str = "none") -> Value:
    return x.op("Gelu", approximate=approximate)


@rule("softplus")
def softplus(_: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    return where(x * beta > threshold, x, (x * beta).op("Softplus") / beta)


@rule("log_sigmoid")
def log_sigmoid(_: Call, x: Value) -> Value:
    return -(-x).op("Softplus")


@rule("elu")
def elu(_: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: Operand = 1) -> Value:
    return where(x > 0, x, (x * input_scale).op("Elu") * alpha) * scale


@rule("hardtanh")
def hardtanh(call: Call, x: Value, min_val: float = -1, max_val: float = 1) -> Value:
    """Unlike in clamp, the gradient at a bound is 0."""
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


@rule("layer_norm")
def layer_norm(
    call: Call,
    x: Value,
    shape: list[Size],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Value:
    scale = call.cast(weight) if weight else call.graph.full(shape, 1, x.dtype)
    shift = bias and call.cast(bias)
    return x.op("LayerNormalization", scale, shift, axis=-len(shape), epsilon=float(eps))


@rule("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: "Operand | None" = None,
    enable_gqa: bool = False,
) -> Value:
    if dropout_p:
        raise UnsupportedError("its dropout needs random numbers: call eval() on the module")
    keys = key.swap()
    if enable_gqa:
        heads = call.graph.range(0, query.size(-3)) * key.size(-3) / query.size(-3)
        keys, value = (x.op("Gather", heads, axis=-3) for x in (keys, value))
    scale = 1 / call.cast(query.size(-1)).op("Sqrt") if scale is None else scale
    scores = query * scale @ keys
    if is_causal:
        attn_mask = call.graph.range(0, query.size(-2)).unsqueeze(1) >= call.graph.range(
            0, key.size(-2)
        )
    if not attn_mask:
        return scores.op("Softmax") @ value
    is_flags = attn_mask.dtype == torch.bool
    scores = where(attn_mask, scores, -math.inf) if is_flags else scores + attn_mask
    sees_nothing = scores.op("ReduceMax", [-1]).equals(-math.inf)
    return where(sees_nothing, 0, where(sees_nothing, 0, scores).op("Softmax")) @ value


def _per_axis(values: int | list[int], rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else values
    return values * rank if len(values) == 1 else values


@rule("convolution")
def convolution(
    _: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Value:
    rank = x.rank - 2
    attributes: dict[str, Any] = {
        "strides": _per_axis(stride, rank),
        "pads": _per_axis(padding, rank) * 2,
        "dilations": _per_axis(dilation, rank),
        "group": groups,
    }
    if transposed:
        attributes["output_padding"] = _per_axis(output_padding, rank)
    return x.op("ConvTranspose" if transposed else "Conv", weight, bias, **attributes)


def _pool_adaptively(x: Value, sizes: list[Size], pool: Callable[[Value, Value], Value]) -> Value:
    """Gives `pool` each axis in turn as the last, with a column of flags for each window."""
    for axis, m in enumerate(sizes, -len(sizes)):
        n = x.size(axis)
        position, window = x.graph.range(0, n).unsqueeze(1), x.graph.range(0, m)
        inside = ((position + 1) * m > window * n) & (position * m < (window + 1) * n)
        x = pool(x.swap(axis, -1), inside).shaped([None] * x.rank).swap(axis, -1)
    return x


def _define_pools(rank: int) -> None:
    def pool(op: str, x: Value, kernel: Any, stride: Any, padding: Any, **attributes: Any) -> Value:
        batch_axis = [0] if x.rank == rank + 1 else []
        attributes |= {
            "kernel_shape": _per_axis(kernel, rank),
            "strides": _per_axis(stride or kernel, rank),
            "pads": _per_axis(padding, rank) * 2,
        }
        return x.unsqueeze(*batch_axis).op(op, **attributes).squeeze(*batch_axis)

    @rule(f"avg_pool{rank}d")
    def average(
        _: Call,
        x: Value,
        kernel: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        if divisor_override:
            raise UnsupportedError("divisor_override is not supported")
        flags = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
        return pool("AveragePool", x, kernel, stride, padding, **flags)

    @rule(f"max_pool{rank}d")
    def largest(
        _: Call,
        x: Value,
        kernel: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> Value:
        options = {"dilations": _per_axis(dilation, rank), "ceil_mode": int(ceil_mode)}
        return pool("MaxPool", x, kernel, stride, padding, **options)

    @rule(f"_adaptive_avg_pool{rank}d")
    def adaptive_average(_: Call, x: Value, output_size: list[Size]) -> Value:
        def means(x: Value, inside: Value) -> Value:
            return x @ (inside.to(x.dtype) / inside.to(x.dtype).op("ReduceSum", [0]))

        return _pool_adaptively(x, output_size, means)

    @rule(f"adaptive_max_pool{rank}d")
    def adaptive_largest(_: Call, x: Value, output_size: list[Size]) -> list[Value | None]:
        def maxima(x: Value, inside: Value) -> Value:
            return where(inside, x.unsqueeze(-1), -math.inf).op("ReduceMax", [-2], keepdims=0)

        return [_pool_adaptively(x, output_size, maxima), None]


for _rank in (1, 2, 3):
    _define_pools(_rank)


@rule("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    _: Call, x: Value, grid: Value, mode: int, padding: int, align_corners: bool
) -> Value:
    return x.op(
        "GridSample",
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=int(align_corners),
    )
