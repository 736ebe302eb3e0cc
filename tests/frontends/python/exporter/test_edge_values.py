"""Formulas at the values where they could round, wrap, overflow or lose a gradient."""

import math

import pytest
import torch
from torch import special
from torch.nn import functional

import cofactor
from cofactor.torch.exporter import export

inf, nan = math.inf, math.nan


def exported(function, *examples):
    session = cofactor.Session(export(function, examples).model_proto)
    return cofactor.torch.wrap(session)


def assert_agrees(function, *arguments, **tolerances):
    actual = exported(function, *arguments)(*arguments)
    torch.testing.assert_close(actual, function(*arguments), equal_nan=True, **tolerances)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64])
def test_integers_at_the_ends_of_their_type(dtype):
    def function(x, y):
        truncated = x.div(y, rounding_mode="trunc")
        return x // y, x % y, truncated, x.fmod(y), x.any(), x.sum(), x.abs(), x.clamp(max=y)

    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    values = torch.tensor([low, low + 1, 0, 5, high - 1, high], dtype=dtype)
    divisors = torch.tensor([3, 10, high, *([-3, low] if low else [])], dtype=dtype)
    assert_agrees(function, values[:, None], divisors)


def test_floats_at_zero_infinity_and_nan():
    def function(x, y):
        return (
            (x // y, x % y, x.fmod(y), x.clamp(min=y), x.fmax(y), x.logaddexp(y), x.hypot(y)),
            (x.xlogy(y), special.xlog1py(x, y), x.atan2(y), x.copysign(y), x.heaviside(y)),
            (x.sign(), x.sinc(), x.expm1(), x.log1p(), x.logit(), x.frac(), x.trunc()),
        )

    def flat(x, y):
        return tuple(z for group in function(x, y) for z in group)

    values = torch.tensor([-inf, -2.5, -1, -0.0, 0, 1e-20, 0.5, 1, 3, inf, nan])
    assert_agrees(flat, values[:, None], values)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_floats_round_once(dtype):
    def function(x, q):
        return x.var(), x * 1000 / 100_000, functional.scaled_dot_product_attention(q, q, q)

    x, q = torch.tensor([-8.0, 8.0] * 2048), torch.full((1, 1, 2, 64), 100.0)
    assert_agrees(function, x.to(dtype), q.to(dtype))


def test_an_extreme_value_stays_in_its_own_window_or_prefix():
    x = torch.tensor([[[-inf, 1, 2, 4, 5, nan]]])
    assert_agrees(lambda x: functional.adaptive_avg_pool1d(x, 4), x)
    assert_agrees(lambda x: x.cumprod(0), torch.tensor([0.0] + [20.0] * 99))


SPECIAL_POINTS = {
    "xlogy": (lambda x: x.xlogy(x + 0.2), [0, 1]),
    "sinc": (lambda x: x.norm().sinc() * x, [0, 0]),
    "cross entropy": (
        lambda x: functional.binary_cross_entropy(x.sigmoid(), x.detach() ** 0),
        [50, 0],
    ),
    "celu": (functional.celu, [900, -1]),
    "std_mean": (lambda x: sum(torch.std_mean(x)), [2, 2, 2]),
    "expm1": (lambda x: x.expm1(), [-45, 1e-20, 0]),
    "log_ndtr": (special.log_ndtr, [-40, 0, 9]),
    "written twice": (lambda x: x.index_fill(0, torch.tensor([1, 1]), x[0]), [5, 6]),
    "cumprod": (lambda x: x.cumprod(0), [2, 0, 3, 0, 4]),
    "cdist": (lambda x: torch.cdist(x[:, None], x[:, None]), [1, 1, 3]),
}


@pytest.mark.parametrize("case", SPECIAL_POINTS)
def test_gradients_at_special_points(case):
    function, point = SPECIAL_POINTS[case]
    x = torch.tensor(point, dtype=torch.float64, requires_grad=True)
    layer = exported(lambda x: function(x), x)
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (layer, function)))


def test_a_second_derivative_at_zero():
    x = torch.tensor([0.0, 0.5], dtype=torch.float64)
    layer = exported(lambda x: functional.smooth_l1_loss(x, 0 * x, reduction="sum"), x)
    torch.testing.assert_close(torch.autograd.functional.hessian(layer, x), torch.eye(2).double())


@pytest.mark.parametrize(
    "function",
    [
        functional.cross_entropy,
        lambda x, i: functional.embedding(i, x),
        lambda x, i: x.gather(1, i[None]),
        lambda x, i: x.index_select(1, i),
    ],
)
def test_a_negative_index_fails_where_pytorch_raises(function):
    x, index = torch.ones(1, 2), torch.tensor([-1])
    with pytest.raises((IndexError, RuntimeError)):
        function(x, index)
    with pytest.raises(IndexError):
        exported(lambda x, i: function(x, i), x, index * 0)(x, index)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: torch.cdist(x, x + 1), (1000, 512)),
        (lambda x: torch.searchsorted(x.sort().values, x), (50_000,)),
    ],
    ids=["cdist", "searchsorted"],
)
def test_memory_grows_like_the_result(function, shape, memory_limit):
    memory_limit(200 << 20)
    assert_agrees(function, torch.randn(shape), atol=1e-3, rtol=1e-4)
