"""PyTorch's random numbers in a file, against samples that PyTorch draws itself."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import distributions, nn

import cofactor
from cofactor.torch.exporter import ExportError, export

COUNT = 40_000
WEIGHTS = torch.tensor([0.1, 0, 0.6, 0.3], dtype=torch.float64)

# Each gets a column of twos, and draws a number for each row.
SAMPLERS = {
    "rand": lambda x: torch.rand(x.shape[0]),
    "randn": lambda x: torch.randn(x.shape[0], dtype=torch.complex64).imag,
    "randn_like": torch.randn_like,
    "randint": lambda x: torch.randint(-3, 4, x.shape),
    "normal": lambda x: torch.normal(x, 3),
    "in_place": lambda x: x.clone().uniform_(1, 5) + x.clone().exponential_(2),
    "bernoulli": lambda x: torch.bernoulli(x / 7),
    "dropout": lambda x: nn.functional.dropout(x, 0.3),
    "multinomial": lambda x: torch.multinomial(WEIGHTS, x.shape[0], replacement=True),
    "without_replacement": lambda x: torch.multinomial(x[:, None] * WEIGHTS, 2)[:, 1],
    "Categorical": lambda x: distributions.Categorical(x[:, None] * WEIGHTS).sample(),
    "Laplace": lambda x: distributions.Laplace(x, x).rsample(),
    "Cauchy": lambda x: distributions.Cauchy(x, x).rsample(),
    "Gamma": lambda x: distributions.Gamma(x / 5, x).rsample(),
    "Beta": lambda x: distributions.Beta(x, x * 4).rsample(),
    "StudentT": lambda x: distributions.StudentT(x).rsample(),
    "MultivariateNormal": lambda x: (
        distributions.MultivariateNormal(x[:, None] * WEIGHTS, torch.eye(4).double() + 0.5)
        .rsample()
        .sum(-1)
    ),
}


def exported(function):
    example = torch.full((3,), 2.0, dtype=torch.float64)
    return export(function, example, input_names=["x"], dynamic_shapes=[{0: "n"}]).model_proto


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_distribution_is_pytorchs(name, device):
    """Kolmogorov and Smirnov's test for two samples."""
    x = torch.full((COUNT,), 2.0, dtype=torch.float64)
    (ours,) = cofactor.Session(exported(SAMPLERS[name]), device, seed=0).run(None, {"x": x})
    theirs = SAMPLERS[name](x)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(np.sort(y), points, "right") / COUNT for y in (ours, theirs)]
    assert np.abs(below[0] - below[1]).max() * math.sqrt(COUNT / 2) < 2.7


@pytest.mark.parametrize(
    ("family", "slope"),
    [
        (lambda x: distributions.Normal(x, x), 8),
        (lambda x: distributions.Gamma(x, 1.0), 5),
        (lambda x: distributions.Beta(x, torch.ones_like(x)), 1 / 8),
    ],
)
def test_rsample_has_the_gradient_of_the_expectation(family, slope):
    """E[y²] is 2x², x(x + 1) and x/(x + 2)."""
    model = cofactor.Model(exported(lambda x: family(x).rsample().square()))
    feed = {"x": np.full(COUNT, 2.0), f"{model.outputs[0].name}_grad": np.ones(COUNT)}
    gradients = cofactor.Session(cofactor.grad(model), seed=0).run(None, feed)[1]
    assert_allclose(gradients.mean(), slope, atol=5 * gradients.std() / math.sqrt(COUNT))


def test_items_under_vmap_draw_their_own_numbers():
    noisy = torch.vmap(lambda x: x + torch.randn((), dtype=x.dtype), randomness="different")
    (y,) = cofactor.Session(exported(noisy)).run(None, {"x": np.zeros(100)})
    assert np.unique(y).size == 100


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + torch.rand((), generator=torch.Generator()),
        lambda x: torch.manual_seed(1) and torch.rand_like(x),
    ],
)
def test_a_seed_inside_the_code_is_refused(function):
    with pytest.raises(ExportError, match="give the session a seed"):
        exported(function)
