"""The special functions that densities and filter designs need. They are computed in float64."""

import math
from collections.abc import Callable

import torch

from ..graph import Operand, Value, concat, where
from .elementwise import log1p, polynomial
from .registry import Call, rule

# B₂, B₄, …, for Stirling's series. From 10 on, the first term that is left out is below 1e-16.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_SHIFT = 10


def _function(*names: str) -> Callable[[Callable[[Value], Value]], Callable[[Value], Value]]:
    def register(formula: Callable[[Value], Value]) -> Callable[[Value], Value]:
        rule(*names)(lambda _, x: formula(x.to(torch.float64)))
        return formula

    return register


def _reflect(x: Value) -> tuple[Value, Value, Value]:
    """Where x is negative; 1 - x there and x elsewhere; and there πx up to a multiple of π."""
    is_negative = x < 0
    angle = where(is_negative, x - x.op("Round"), 0.5) * math.pi
    return is_negative, where(is_negative, 1 - x, x), angle


@_function("lgamma")
def log_gamma(given: Value) -> Value:
    is_negative, x, angle = _reflect(given)
    z = x + _SHIFT
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    result = (z - 0.5) * z.op("Log") - z + 0.5 * math.log(2 * math.pi)
    result = result + polynomial(1 / (z * z), terms) / z
    for k in range(_SHIFT):
        result = result - (x + k).op("Log")
    result = where(is_negative, (math.pi / abs(angle.op("Sin"))).op("Log") - result, result)
    return where(abs(given).equals(math.inf), math.inf, result)


@_function("digamma")
def digamma(given: Value) -> Value:
    is_negative, x, angle = _reflect(given)
    z = x + _SHIFT
    terms = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    result = z.op("Log") - 0.5 / z - polynomial(1 / (z * z), [0, *terms]) - 1 / x
    for k in range(1, _SHIFT):
        result = result - 1 / (x + k)
    reflected = where(angle.equals(0), math.nan, result - math.pi / angle.op("Tan"))
    return where(is_negative, reflected, result)


def _zeta_of_positive(s: Value, q: Value) -> Value:
    """Σ (q + k)⁻ˢ, by the Euler-Maclaurin formula."""
    z = q + _SHIFT
    term, tail = s / z / 2, s.graph.value(0.5, s.dtype)
    for k, b in enumerate(_BERNOULLI, 1):
        tail = tail + term * b
        term = term * (s + (2 * k - 1)) * (s + 2 * k) / (z * z * ((2 * k + 1) * (2 * k + 2)))
    return sum(((q + k) ** -s for k in range(_SHIFT)), tail * z**-s + z ** (1 - s) / (s - 1))


def _zeta(s: Value, q: Value) -> Value:
    """For a whole s, ζ(s, q) + (-1)ˢ·ζ(s, 1 - q) has the period 1 in q."""
    is_negative, floor = q < 0, q.op("Floor")
    part = where(is_negative, q - floor, 0.5)
    points = [where(is_negative, part, q), 1 - part, 1 - where(is_negative, q, 0.5)]
    values = _zeta_of_positive(s.unsqueeze(-1), concat([x.unsqueeze(-1) for x in points], -1))
    first, second, third = (values.select(-1, i) for i in range(3))
    sign = where(is_negative, s.graph.value(-1, s.dtype), 1) ** s.detach()
    result = first + where(is_negative, sign * (second - third), 0)
    return where(s < 1, math.nan, where(s.equals(1) | (q <= 0) & q.equals(floor), math.inf, result))


@rule("special_zeta")
def zeta(call: Call, s: Operand, q: Operand) -> Value:
    return _zeta(call.graph.value(s, torch.float64), call.graph.value(q, torch.float64))


@rule("polygamma")
def polygamma(call: Call, n: int, x: Value) -> Value:
    if n == 0:
        return digamma(x.to(torch.float64))
    factor: float = (-1) ** (n + 1) * math.gamma(n + 1)
    return zeta(call, n + 1, x) * factor


def _tail_ratio(x: Value) -> tuple[Value, Value, Value]:
    """Where 1 - erf(x) cancels; x there; and erfcx(x) there, by Laplace's continued fraction."""
    in_tail = x > 2.5
    tail = fraction = where(in_tail, x, 2.5)
    for k in range(40, 0, -1):
        fraction = tail + 0.5 * k / fraction
    return in_tail, tail, 1 / math.sqrt(math.pi) / fraction


@_function("erfc")
def erfc(x: Value) -> Value:
    in_tail, tail, ratio = _tail_ratio(x)
    return where(in_tail, (-tail * tail).op("Exp") * ratio, 1 - x.op("Erf"))


@_function("special_erfcx")
def erfcx(x: Value) -> Value:
    in_tail, _, ratio = _tail_ratio(x)
    x = where(in_tail, 0, x)
    return where(in_tail, ratio, (x * x).op("Exp") * (1 - x.op("Erf")))


@_function("special_log_ndtr")
def log_normal_cdf(x: Value) -> Value:
    is_negative = x < 0
    t = where(is_negative, -x, x) * math.sqrt(0.5)
    half = erfcx(t) * 0.5
    return where(
        is_negative,
        where(is_negative, half, 1).op("Log") - t * t,
        log1p(-half * (-t * t).op("Exp")),
    )


def _normal_quantile(log_tail: Value) -> Value:
    """The x ≥ 0 whose upper tail has this logarithm.

    Halley's iteration, from formula 26.2.22 of Abramowitz and Stegun.
    """
    t = (log_tail * -2).op("Sqrt")
    x = t - polynomial(t, [2.30753, 0.27061]) / polynomial(t, [1, 0.99229, 0.04481])
    for _ in range(2):
        half = erfcx(x * math.sqrt(0.5)) * 0.5
        hazard = 1 / math.sqrt(2 * math.pi) / half
        newton = (half.op("Log") - x * x * 0.5 - log_tail) / hazard
        x = x + newton / (1 + newton * (hazard - x) * 0.5)
    return where(log_tail.equals(-math.inf), math.inf, x)


@_function("special_ndtri")
def normal_quantile(p: Value) -> Value:
    x = _normal_quantile(p.op("Min", 1 - p).op("Log")) * (p - 0.5).op("Sign")
    return x.with_gradients((p, lambda g, y: g * math.sqrt(2 * math.pi) * (y * y * 0.5).op("Exp")))


@_function("erfinv")
def erfinv(y: Value) -> Value:
    """Near 0 the tail has lost digits of y, which a step of Newton's restores."""

    def slope(x: Value) -> Value:
        return (x * x).op("Exp") * (math.sqrt(math.pi) / 2)

    x = _normal_quantile(((1 - abs(y)) * 0.5).op("Log")) * y.op("Sign") * math.sqrt(0.5)
    x = where(abs(y) < 1e-8, 0, x)
    x = where(abs(y) < 0.5, x - (x.op("Erf") - y) * slope(x), x)
    return x.with_gradients((y, lambda g, x: g * slope(x)))
