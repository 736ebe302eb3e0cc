"""The one call that nn.TransformerEncoderLayer makes for inference, as its parts."""

import torch
from torch import Tensor
from torch.nn import functional


def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    projection_weight: Tensor,
    projection_bias: Tensor,
    uses_gelu: bool,
    norms_first: bool,
    epsilon: float,
    *rest: Tensor | None,
) -> Tensor:
    """`rest` has the weight and the bias of both norms and both dense layers, and then any mask."""
    if any(mask is not None for mask in rest[8:]):
        raise NotImplementedError("the fast path of a transformer's layer has a mask")

    def attend(y: Tensor) -> Tensor:
        parts = functional.linear(y, qkv_weight, qkv_bias).unflatten(-1, (3, heads, -1))
        mixed = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4).unbind())
        return functional.linear(
            mixed.transpose(1, 2).flatten(2), projection_weight, projection_bias
        )

    def feed_forward(y: Tensor) -> Tensor:
        hidden = functional.linear(y, *rest[4:6])
        return functional.linear((functional.gelu if uses_gelu else torch.relu)(hidden), *rest[6:8])

    for block, (weight, bias) in ((attend, rest[:2]), (feed_forward, rest[2:4])):
        if norms_first:
            x = x + block(functional.layer_norm(x, (width,), weight, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), weight, bias, epsilon)
    return x
