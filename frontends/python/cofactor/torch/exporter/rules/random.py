"""Random numbers. A file draws its own, from the seed of the session that runs it."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ..graph import Operand, Size, Value, where
from .order import bisect
from .registry import Call, rule
from .special import digamma

Like = Value | list[Size]  # a tensor, or its sizes


def _draw(call: Call, op: str, like: Like, dtype: torch.dtype) -> Value:
    sizes = like.shape_vector() if isinstance(like, Value) else like
    zeros = call.graph.full(sizes, 0, dtype.to_real())
    return (
        zeros.op(op).linalg("Complex", zeros.op(op), dtype=dtype)
        if dtype.is_complex
        else zeros.op(op)
    )


def _uniform(call: Call, like: Like, dtype: torch.dtype) -> Value:
    return _draw(call, "RandomUniformLike", like, dtype)


@rule("rand", "rand_like")
def rand(call: Call, like: Like, **_: Any) -> Value:
    return _uniform(call, like, call.dtype)


@rule("randn", "randn_like")
def randn(call: Call, like: Like, **_: Any) -> Value:
    x = _draw(call, "RandomNormalLike", like, call.dtype)
    return x * math.sqrt(0.5) if call.dtype.is_complex else x


@rule("uniform")
def uniform_between(call: Call, x: Value, low: float = 0, high: float = 1, **_: Any) -> Value:
    start = complex(low, low) if call.dtype.is_complex else low
    return rand(call, x) * (high - low) + start


@rule("normal_functional")
def normal_like(call: Call, x: Value, mean: float = 0, std: float = 1, **_: Any) -> Value:
    return randn(call, x) * std + mean


@rule("normal")
def normal(
    call: Call, mean: Operand, std: Operand = 1, size: list[Size] | None = None, **_: Any
) -> Value:
    """As in PyTorch, no gradient reaches the mean or the deviation."""
    centre, spread = call.cast(mean), call.cast(std)
    call.graph.require(spread.to(call.dtype.to_real()) >= 0, f"a deviation is negative{call.line}")
    like = centre + spread if size is None else size
    return (randn(call, like) * spread + centre).detach()


@rule("exponential")
def exponential(call: Call, x: Value, lambd: float = 1, **_: Any) -> Value:
    """In float64, and never 0, since callers take its logarithm."""
    u = _uniform(call, x, torch.float64)
    return u.op("Max", 2.0**-54).op("Log") / -lambd


@rule("cauchy")
def cauchy(call: Call, x: Value, median: float = 0, sigma: float = 1, **_: Any) -> Value:
    u = _uniform(call, x, torch.float64)
    return ((u - 0.5) * math.pi).op("Tan") * sigma + median


@rule("randint", "randint_like")
def randint(call: Call, *arguments: Any, **_: Any) -> Value:
    if isinstance(arguments[-1], list):
        *bounds, like = arguments
    else:
        like, *bounds = arguments
    low, high = (call.graph.value(x, torch.int64) for x in [0, *bounds][-2:])
    # Two draws fill 63 bits, so that the remainder is even for any range far below that.
    upper, lower = (
        (_uniform(call, like, torch.float64) * 2.0**bits).to(torch.int64) for bits in (31, 32)
    )
    return (upper * 2**32 + lower).op("Mod", high - low) + low


@rule("bernoulli")
def bernoulli(call: Call, x: Value, p: "Operand | None" = None, **_: Any) -> Value:
    chance = x if p is None else p
    dtype = torch.promote_types(torch.float32, getattr(chance, "dtype", x.dtype))
    chance = call.graph.value(chance, dtype)
    call.graph.require((chance >= 0) & (chance <= 1), f"a probability is not in [0, 1]{call.line}")
    return _uniform(call, x, dtype) < chance


@rule("native_dropout")
def dropout(call: Call, x: Value, p: float, train: bool | None = True) -> list[Value]:
    p = 0 if train is False else p
    kept = _uniform(call, x, x.dtype.to_real()) >= p
    return [x * kept * (1 / (1 - p) if p < 1 else 0), kept]


def _repeat(step: Callable[..., list[Value]], *initial: Value) -> list[Value]:
    """Until no element wants another step, which `step` says before it gives the next values."""

    def body(*carried: Value) -> list[Value]:
        wants, *results = step(*carried)
        return [wants.to(torch.float32).op("ReduceSum") > 0, *results]

    graph = initial[0].graph
    return graph.loop(body, graph.value(True, torch.bool), initial)


def _gamma_slope(a: Value, x: Value) -> Value:
    """dx/da at a fixed quantile: the sum over k of x^(k+1)·Γ(a)/Γ(a+k+1)·(ψ(a+k+1) - log x)."""

    def add_term(total: Value, term: Value, psi: Value, next_a: Value) -> list[Value]:
        goes_on = (next_a < x) | (term > 1e-17 * abs(total))
        return [goes_on, total + term * psi, term * x / next_a, psi + 1 / next_a, next_a + 1]

    start = (x * 0, x / a, digamma(a + 1) - x.op("Log"), a + 1)
    return _repeat(add_term, *(y.shaped(a.shape) for y in start))[0]


@rule("cofactor::gamma", "_standard_gamma")
def gamma(call: Call, concentration: Value, *_: Any) -> Value:
    """In float64, by Marsaglia and Tsang's rejection for a + 1, times u^(1/a)."""
    a = concentration.to(torch.float64)
    fixed = a.detach().shaped(a.shape)
    call.graph.require(
        (fixed > 0) & (fixed < math.inf), f"a concentration is not positive{call.line}"
    )
    d = fixed + 2 / 3

    def propose(cube: Value) -> list[Value]:
        z = _draw(call, "RandomNormalLike", d, d.dtype)
        v = (1 + z / (9 * d).op("Sqrt")) ** 3
        is_good = _uniform(call, d, d.dtype).op("Log") < z * z / 2 + d * (1 - v + v.op("Log"))
        cube = where((cube < 0) & is_good, v, cube)
        return [cube < 0, cube]

    (cube,) = _repeat(propose, call.graph.full(d.shape_vector(), -1, d.dtype).shaped(a.shape))
    x = d * cube * (1 - _uniform(call, d, d.dtype)) ** (1 / fixed)
    x = x.op("Max", torch.finfo(call.dtype).tiny)
    return x.with_gradients((a, lambda g, y: g * _gamma_slope(a, y)))


def _highest(call: Call, scores: Value, count: Size) -> Value:
    return call.graph.apply(
        "TopK", [scores, call.graph.vector([count])], [scores.dtype, torch.int64]
    )[1]


@rule("randperm")
def permutation(call: Call, n: Size, **_: Any) -> Value:
    return _highest(call, _uniform(call, [n], torch.float64), n)


@rule("multinomial")
def multinomial(
    call: Call, weights: Value, count: Size, replacement: bool = False, **_: Any
) -> Value:
    w = weights.to(torch.float64)
    total = w.op("ReduceSum", [-1])
    call.graph.require(
        (w >= 0) & (total > 0) & (total < math.inf),
        f"the weights must be finite, not negative and not all 0{call.line}",
    )
    if not replacement:  # the first to ring of clocks with these rates
        return _highest(call, w / exponential(call, w), count)
    sums = w.op("CumSum", call.graph.value(-1, torch.int64)).shaped(w.shape)
    sizes = [*w.sizes()[:-1], count]
    targets = _uniform(call, sizes, torch.float64) * sums.slice(-1, -1)
    return bisect(sums, targets.shaped(sizes), right=True).op("Min", w.size(-1) - 1)
