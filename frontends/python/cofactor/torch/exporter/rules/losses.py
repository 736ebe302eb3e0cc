"""Losses whose decomposition by PyTorch has the wrong gradient at some point."""

from ..graph import Value, where
from .elementwise import log1p
from .registry import Call, rule

_NONE, _MEAN = 0, 1  # ATen's codes for a reduction. The third is the sum.


def _reduced(losses: Value, reduction: int) -> Value:
    if reduction == _NONE:
        return losses
    return losses.op("ReduceMean" if reduction == _MEAN else "ReduceSum", keepdims=0)


@rule("binary_cross_entropy")
def binary_cross_entropy(
    call: Call, p: Value, target: Value, weight: Value | None = None, reduction: int = _MEAN
) -> Value:
    """PyTorch bounds each logarithm by -100, and the denominator of the gradient by 1e-12."""
    for x in (p, target):
        call.graph.require((x >= 0) & (x <= 1), f"a probability is outside [0, 1]{call.line}")
    yes, no = p.op("Log"), log1p(-p)
    losses = ((target - 1) * no.op("Max", -100) - target * yes.op("Max", -100)).with_gradients(
        (p, lambda g, _: g * (p - target) / ((1 - p) * p).op("Max", 1e-12)),
        (target, lambda g, _: g * (no - yes)),
    )
    return _reduced(losses * weight if weight else losses, reduction)


@rule("huber_loss")
def huber(call: Call, x: Value, target: Value, reduction: int = _MEAN, delta: float = 1) -> Value:
    error = call.cast(x) - target
    is_near = abs(error) < delta
    near = where(is_near, error, 0)
    return _reduced(where(is_near, near * near * 0.5, (abs(error) - delta / 2) * delta), reduction)


@rule("smooth_l1_loss")
def smooth_l1(
    call: Call, x: Value, target: Value, reduction: int = _MEAN, beta: float = 1
) -> Value:
    if beta == 0:
        return _reduced(abs(call.cast(x) - target), reduction)
    return huber(call, x, target, reduction, beta) / beta
