"""ONNX's random operators: their distributions, their independence, and what a seed fixes.

Each bound is one that a right generator passes in all but about one seed of a million.
"""

import math
import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cofactor

COUNT = 200_000
SIGMAS = 5


def assert_follows(samples, cdf):
    """Kolmogorov and Smirnov's test."""
    quantiles = cdf(np.sort(samples, axis=None).astype(np.float64))
    distance = np.abs(quantiles - (np.arange(quantiles.size) + 0.5) / quantiles.size).max()
    assert distance * math.sqrt(quantiles.size) < 2.7


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def assert_frequencies(samples, probabilities):
    counts = np.bincount(samples.astype(int).ravel(), minlength=len(probabilities))
    expected = samples.size * np.array(probabilities)
    assert (np.abs(counts - expected) <= SIGMAS * np.sqrt(expected)).all()


def assert_independent(a, b):
    """Pairs of uniform numbers fill a grid evenly."""
    cells = np.histogram2d(a.ravel(), b.ravel(), 16, [[0, 1], [0, 1]])[0]
    chi_square = ((cells - cells.mean()) ** 2 / cells.mean()).sum()
    assert abs(chi_square - 255) < SIGMAS * math.sqrt(2 * 255)


@pytest.fixture
def draw(parse, device):
    def run(graph, **inputs):
        return cofactor.Session(parse(graph), device, seed=1).run(None, inputs)

    return run


@pytest.mark.parametrize(("dtype", "code"), [("float", 1), ("double", 11)])
def test_uniform_and_normal(draw, dtype, code):
    u, z, like_u, like_z = draw(
        f"""g ({dtype}[n] x) => (u, z, like_u, like_z) {{
            u = RandomUniform <shape=[400, 500], dtype={code}, low=-1.0, high=3.0> ()
            z = RandomNormal <shape=[{COUNT}], dtype={code}, mean=2.0, scale=0.5> ()
            like_u = RandomUniformLike(x)  like_z = RandomNormalLike(x) }}""",
        x=[0] * COUNT,
    )
    assert u.shape == (400, 500)
    assert {y.dtype.itemsize for y in (u, z, like_u, like_z)} == {4 if dtype == "float" else 8}
    assert_follows(u, lambda x: (x + 1) / 4)
    assert_follows(z, lambda x: normal_cdf((x - 2) / 0.5))
    assert_follows(like_u, lambda x: x)
    assert_follows(like_z, normal_cdf)
    assert_frequencies(np.abs(like_z) > 3, [0.9973, 0.0027])


def test_a_half_never_rounds_up_to_one(draw):
    (u,) = draw(f"g () => (u) {{u = RandomUniform <shape=[{COUNT}], dtype=10> ()}}")
    assert u.max() < 1
    assert abs(u.mean(dtype=float) - 0.5) < SIGMAS / math.sqrt(12 * COUNT)


def test_bernoulli(draw):
    p = np.float32([0, 0.03, 0.5, 1])
    (y,) = draw("g (float[4,n] p) => (y) {y = Bernoulli(p)}", p=np.repeat(p[:, None], COUNT, 1))
    for row, chance in zip(y, p, strict=True):
        assert_frequencies(row, [1 - chance, chance])


def test_multinomial(draw):
    weights = np.array([[0, 0.1, 0.6, 0.3, 0], [0.2] * 5, [1, 0, 0, 0, 0]])
    graph = f"g (double[b,k] x) => (y) {{y = Multinomial <sample_size={COUNT}> (x)}}"
    with np.errstate(divide="ignore"):
        (y,) = draw(graph, x=np.log(weights) + 900)
    for row, probabilities in zip(y, weights, strict=True):
        assert_frequencies(row, probabilities)
    with pytest.raises(ValueError, match="needs a positive weight"):
        draw(graph, x=[[-np.inf, -np.inf]])


def test_dropout(draw):
    graph = "g (float[n] x, float p, bool on) => (y, mask) {y, mask = Dropout(x, p, on)}"
    y, mask = draw(graph, x=[3] * COUNT, p=0.25, on=True)
    assert_frequencies(mask, [0.25, 0.75])
    assert_allclose(y, 4 * mask)
    assert_array_equal(draw(graph, x=[3, 4], p=0.25, on=False)[0], [3, 4])
    with pytest.raises(ValueError, match="the ratio must be"):
        draw(graph, x=[3], p=1.5, on=True)


def test_a_branch_on_a_random_number_is_not_decided_on_loading(parse, device):
    model = parse("""g () => (y) <float half = {0.5}> {
        u = RandomUniform <shape=[1]> ()  low = Less(u, half)
        y = If <then_branch = a () => (float[1] p) {p = Neg(u)},
                else_branch = b () => (float[1] q) {q = Identity(u)}> (low) }""")
    session = cofactor.Session(model, device, seed=1)
    y = np.array([session.run(None, {})[0] for _ in range(200)])
    assert_array_equal(y < 0, np.abs(y) < 0.5)
    assert_frequencies(y < 0, [0.5, 0.5])


STEPS = """g (double x) => (a, b) <int64 n = {20}> {
    a, b = Loop <body = step (int64 i, bool c) => (bool d, double[50] u, double[50] v) {
        d = Identity(c)
        u = RandomUniform <shape=[50], dtype=11> ()
        v = RandomUniform <shape=[50], dtype=11> () }> (n, "") }"""


def test_the_steps_of_a_loop_are_independent_in_float32(parse, device):
    in_floats = STEPS.replace("double[", "float[").replace("dtype=11", "dtype=1")
    session = cofactor.Session(parse(in_floats.replace("{20}", "{4000}")), device, seed=2)
    u = np.array(session.run(None, {"x": 0.0}))
    assert u.dtype == np.float32
    assert_follows(u, lambda x: x)
    for axis in range(u.ndim):
        along = np.moveaxis(u, axis, 0)
        assert_independent(along[::2], along[1::2])


def test_runs_nodes_items_steps_and_elements_are_independent(parse, device):
    session = cofactor.Session(cofactor.vmap(parse(STEPS)), device, seed=2)
    u = np.array([session.run(None, {"x": np.zeros(30)}) for _ in range(8)])
    assert u.shape == (8, 2, 30, 20, 50)
    assert np.unique(u).size == u.size
    for axis in range(u.ndim):
        along = np.moveaxis(u, axis, 0)
        assert_independent(along[::2], along[1::2])


NOISY = """g (float[n,3] x) => (y, u) {
    u = RandomUniformLike(x)  z = RandomNormalLike(x)  t = Mul(x, z)  y = Tanh(t) }"""
X = {"x": np.ones((50_000, 3), np.float32)}


def test_a_seed_gives_the_same_bits_however_the_model_runs(parse, device):
    y, u = cofactor.Session(parse(NOISY), seed=3, threads=1, fuse=False).run(None, X)
    saved = cofactor.Model(parse(NOISY)).to_bytes(strict=True)
    for model, fuse in [(parse(NOISY), True), (parse(NOISY), False), (saved, True)]:
        found = cofactor.Session(model, device, seed=3, threads=2, fuse=fuse).run(None, X)
        assert_array_equal(found[1], u)
        assert_allclose(found[0], y, atol=1e-5)
    assert_independent(u, cofactor.Session(parse(NOISY), device, seed=4).run(None, X)[1])


def test_the_seed_of_a_node_holds_in_every_session(parse):
    model = parse("g () => (u) {u = RandomUniform <shape=[9], seed=5.0> ()}")
    first, second = cofactor.Session(model), cofactor.Session(model)
    runs = [first.run(None, {})[0] for _ in range(2)]
    assert_array_equal(runs, [second.run(None, {})[0] for _ in range(2)])
    assert np.unique(runs).size == 18


def test_a_pickle_goes_on_with_a_seed_and_differs_without(parse):
    for seed in (0, None):
        session = cofactor.Session(parse(NOISY), seed=seed)
        session.run(None, X)
        copy = pickle.loads(pickle.dumps(session))
        assert np.array_equal(copy.run(None, X)[1], session.run(None, X)[1]) == (seed is not None)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_draws_other_numbers(parse):
    session = cofactor.Session(parse("g () => (u) {u = RandomUniform <shape=[1], dtype=11> ()}"))
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, session.run(None, {})[0].tobytes())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        (theirs,) = np.frombuffer(pipe.read())
    os.waitpid(child, 0)
    assert theirs != session.run(None, {})[0][0]


PRODUCT = """g (double[4] x) => (double[4] y) <int64 n = {3}> {
    y = Loop <body = step (int64 i, bool c, double[4] u) => (bool d, double[4] v) {
        d = Identity(c)  r = RandomUniformLike(u)  v = Mul(u, r) }> (n, "", x) }"""


def test_derivatives_see_the_numbers_of_their_forward_pass(parse, device):
    ones = np.ones(4)
    y, gradient = cofactor.Session(cofactor.grad(parse(PRODUCT)), device).run(
        None, {"x": ones, "y_grad": ones}
    )
    assert_allclose(gradient, y)
    for mode in ("forward", "reverse"):
        session = cofactor.Session(cofactor.jacobian(parse(PRODUCT), mode=mode), device)
        y, jacobian = session.run(None, {"x": ones})
        assert_allclose(jacobian, np.diag(y))


def test_a_backward_pass_sees_the_numbers_of_its_own_call(parse, torch):
    layer = cofactor.torch.wrap(cofactor.Session(parse(PRODUCT)))
    x = torch.ones(4, dtype=torch.float64, requires_grad=True)
    first, second = layer(x), layer(x)
    assert not torch.equal(first, second)
    assert_allclose(torch.autograd.grad(first.sum(), x)[0], first.detach())
