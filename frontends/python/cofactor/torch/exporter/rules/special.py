"""The special functions that densities need. They are computed in float64."""

import math

import torch

from ..graph import Value, where
from .registry import Call, rule

# B₂, B₄, …, for Stirling's series. From 10 on, the first term that is left out is below 1e-16.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_SHIFT = 10


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """Σ coefficients[k]·xᵏ⁺¹."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = (total + coefficient) * x
    return total


def _reflect(x: Value) -> tuple[Value, Value, Value]:
    """Where x is negative; 1 - x there and x elsewhere; and there πx up to a multiple of π."""
    x = x.to(torch.float64)
    is_negative = x < 0
    angle = where(is_negative, x - x.op("Round"), 0.5) * math.pi
    return is_negative, where(is_negative, 1 - x, x), angle


@rule("lgamma")
def log_gamma(_: Call, x: Value) -> Value:
    is_negative, x, angle = _reflect(x)
    z = x + _SHIFT
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    result = (z - 0.5) * z.op("Log") - z + 0.5 * math.log(2 * math.pi)
    result = result + _polynomial(1 / (z * z), terms) * z
    for k in range(_SHIFT):
        result = result - (x + k).op("Log")
    return where(is_negative, (math.pi / abs(angle.op("Sin"))).op("Log") - result, result)


@rule("digamma")
def digamma(_: Call, x: Value) -> Value:
    is_negative, x, angle = _reflect(x)
    z = x + _SHIFT
    terms = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    result = z.op("Log") - 0.5 / z - _polynomial(1 / (z * z), terms)
    for k in range(_SHIFT):
        result = result - 1 / (x + k)
    return where(is_negative, result - math.pi / angle.op("Tan"), result)


@rule("erfc")
def erfc(_: Call, x: Value) -> Value:
    """Beyond 2.5, where 1 - erf(x) cancels, by Laplace's continued fraction."""
    x = x.to(torch.float64)
    in_tail = x > 2.5
    tail = fraction = where(in_tail, x, 2.5)
    for k in range(40, 0, -1):
        fraction = tail + 0.5 * k / fraction
    return where(in_tail, (-tail * tail).op("Exp") / fraction / math.sqrt(math.pi), 1 - x.op("Erf"))


@rule("erfinv")
def erfinv(_: Call, y: Value) -> Value:
    """Halley's iteration, from Winitzki's approximation."""
    y = y.to(torch.float64)
    at_end = abs(y).equals(1)
    inside = where(at_end, 0, y)
    log = (1 - inside * inside).op("Log")
    middle = 2 / (math.pi * 0.147) + log * 0.5
    square = (middle * middle - log / 0.147).op("Sqrt") - middle
    x = where(square > 1e-8, square, 1e-8).op("Sqrt") * inside.op("Sign")
    for _step in range(3):
        newton = (x.op("Erf") - inside) * (x * x).op("Exp") * (math.sqrt(math.pi) / 2)
        x = x - newton / (1 + x * newton)
    return where(at_end, y.op("Sign") * where(at_end, y.graph.value(math.inf, y.dtype), 0), x)
