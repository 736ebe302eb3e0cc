"""Layers. Those that have no rule here are decomposed by PyTorch."""

import math
from typing import Any

import torch

from ..graph import Operand, Size, Value, where
from .elementwise import expm1
from .random import dropout
from .reduce import safe_softmax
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
def elu(_: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    below = (
        expm1(where(x > 0, 0, x) * input_scale) if input_scale < 0 else (x * input_scale).op("Elu")
    )
    return where(x > 0, x, below * alpha) * scale


@rule("celu")
def celu(call: Call, x: Value, alpha: float = 1) -> Value:
    return elu(call, x, alpha, 1, 1 / alpha)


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


@rule("native_layer_norm")
def layer_norm_and_statistics(
    call: Call, x: Value, shape: list[Size], weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    """The mean and the inverse deviation have no gradient."""
    axes = range(-len(shape), 0)
    mean = x.op("ReduceMean", axes)
    scale = 1 / (((x - mean) * (x - mean)).op("ReduceMean", axes) + eps).op("Sqrt")
    return [layer_norm(call, x, shape, weight, bias, eps), mean.detach(), scale.detach()]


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
    if attn_mask:
        is_flags = attn_mask.dtype == torch.bool
        scores = where(attn_mask, scores, -math.inf) if is_flags else scores + attn_mask
    weights = safe_softmax(scores, -1) if attn_mask else scores.op("Softmax")
    return (dropout(call, weights, dropout_p)[0] if dropout_p else weights) @ value


@rule("_scaled_dot_product_flash_attention_for_cpu")
def attention_kernel(
    call: Call,
    q: Value,
    k: Value,
    v: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    **options: Any,
) -> list[Value | None]:
    """PyTorch's decomposition gives something else for the second result."""
    return [
        attention(
            call, q, k, v, dropout_p=dropout_p, is_causal=is_causal, enable_gqa=True, **options
        ),
        None,
    ]


def per_axis(values: int | list[int], rank: int) -> list[int]:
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
        "strides": per_axis(stride, rank),
        "pads": per_axis(padding, rank) * 2,
        "dilations": per_axis(dilation, rank),
        "group": groups,
    }
    if transposed:
        attributes["output_padding"] = per_axis(output_padding, rank)
    return x.op("ConvTranspose" if transposed else "Conv", weight, bias, **attributes)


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
