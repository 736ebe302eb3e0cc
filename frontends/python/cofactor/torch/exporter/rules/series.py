"""Bessel functions and orthogonal polynomials, in float64."""

import math
from collections.abc import Callable

import torch

from ..graph import Operand, Value, where
from .elementwise import polynomial
from .registry import Call, rule


def _power_series(x: Value, order: int, sign: int) -> Value:
    """Of I for the sign 1, and of J for -1."""
    terms = [sign**k / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]
    total = polynomial(x * x * 0.25, terms)
    return total * x * 0.5 if order else total


def _hankel_terms(order: int) -> list[float]:
    """The aₖ of the expansions in 1/x (DLMF 10.17.1)."""
    factors = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, 24)]
    return [math.prod(factors[:k]) for k in range(24)]


def _split(x: Value, limit: float) -> tuple[Value, Value, Value]:
    """Where x is small, x there, and |x| elsewhere."""
    x = x.to(torch.float64)
    is_small = abs(x) < limit
    return is_small, where(is_small, x, 0), where(is_small, limit, abs(x))


def _define_bessel(order: int) -> None:
    terms = _hankel_terms(order)

    def with_parity(y: Value, x: Value) -> Value:
        return where(x < 0, -y, y) if order else y

    def modified(x: Value, scaled: bool) -> Value:
        is_small, small, large = _split(x, 18)
        near = _power_series(small, order, 1)
        far = with_parity(polynomial(-1 / large, terms) / (large * (2 * math.pi)).op("Sqrt"), x)
        if scaled:
            return where(is_small, near * (-abs(small)).op("Exp"), far)
        return where(is_small, near, far * large.op("Exp"))

    names = ["special_i1" if order else "i0", f"special_modified_bessel_i{order}"]
    rule(*names)(lambda _, x: modified(x, scaled=False))
    rule(f"special_i{order}e")(lambda _, x: modified(x, scaled=True))

    @rule(f"special_bessel_j{order}")
    def first_kind(_: Call, x: Value) -> Value:
        """To about 1e-11, which is where the two series meet."""
        is_small, small, large = _split(x, 12.5)
        phase, step = large - (order / 2 + 0.25) * math.pi, -1 / (large * large)
        even, odd = polynomial(step, terms[::2]), polynomial(step, terms[1::2]) / large
        far = (even * phase.op("Cos") - odd * phase.op("Sin")) / (large * (math.pi / 2)).op("Sqrt")
        return where(is_small, _power_series(small, order, -1), with_parity(far, x))


_define_bessel(0)
_define_bessel(1)

Recurrence = Callable[[Value, Value, Value, Value], Value]  # Pₖ₊₁ of x, k, Pₖ and Pₖ₋₁


def _define_polynomials(name: str, first: Callable[[Value], Value], advance: Recurrence) -> None:
    """P₀ is 1, and `first` gives P₁."""

    @rule(f"special_{name}")
    def apply(call: Call, argument: Operand, degree: Operand) -> Value:
        x, n = call.graph.value(argument, torch.float64), call.graph.value(degree, torch.int64)
        x = x.expand(n.shape_vector())

        def step(lower: Value, upper: Value, k: Value) -> list[Value]:
            higher = advance(x, k.to(x.dtype), upper, lower)
            return [where(n >= k, upper, lower), where(n >= k, higher, upper)]

        start = [
            y.shaped(call.shape) for y in (call.graph.full(x.shape_vector(), 1, x.dtype), first(x))
        ]
        degrees = call.graph.range(1, n.op("ReduceMax", keepdims=0).op("Max", 0) + 1).shaped([None])
        return where(n < 0, 0, call.graph.scan(step, start, [degrees])[0])


def _define_chebyshev(kind: str, first: Callable[[Value], Value]) -> None:
    name = f"chebyshev_polynomial_{kind}"
    _define_polynomials(name, first, lambda x, _, p, q: 2 * x * p - q)
    _define_polynomials(
        f"shifted_{name}", lambda x: first(2 * x - 1), lambda x, _, p, q: (4 * x - 2) * p - q
    )


_define_chebyshev("t", lambda x: x)
_define_chebyshev("u", lambda x: 2 * x)
_define_chebyshev("v", lambda x: 2 * x - 1)
_define_chebyshev("w", lambda x: 2 * x + 1)
_define_polynomials("hermite_polynomial_h", lambda x: 2 * x, lambda x, k, p, q: 2 * (x * p - k * q))
_define_polynomials("hermite_polynomial_he", lambda x: x, lambda x, k, p, q: x * p - k * q)
_define_polynomials(
    "laguerre_polynomial_l",
    lambda x: 1 - x,
    lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
)
_define_polynomials(
    "legendre_polynomial_p", lambda x: x, lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)
)
