"""Cutoffs, ties, graded matrices and long sums, in float32 against float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cofactor import Session, grad, linalg


def relative_error(found, right):
    return float(np.linalg.norm(found - right) / np.linalg.norm(right))


@pytest.mark.parametrize("rows", [20_000, 500_000])
def test_a_line_is_fitted_to_many_rows(arrays, rows):
    x = np.linspace(0, 1000, rows, dtype=np.float32)
    a, b = arrays.send(np.c_[x, np.ones_like(x)]), arrays.send(2 * x + 300)
    assert_allclose(arrays.fetch(linalg.lstsq(a, b)[0]), [2, 300], rtol=1e-3)
    assert_allclose(arrays.fetch(linalg.matmul(linalg.pinv(a), b)), [2, 300], rtol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize(("rows", "columns"), [(6, 3), (50, 8), (3000, 20), (200_000, 4)])
def test_the_cutoff_drops_the_noise_of_a_dependent_column(arrays, dtype, rows, columns):
    random = np.random.default_rng(0)
    for mean in (0, 10):
        independent = mean + random.normal(size=(3, rows, columns - 1))
        a = np.concatenate([independent, independent.sum(-1, keepdims=True) / 3], -1).astype(dtype)
        rank = linalg.lstsq(arrays.send(a), arrays.send(a[..., :1].copy()))[2]
        assert arrays.fetch(rank).tolist() == [columns - 1] * 3


@pytest.mark.parametrize("n", [4, 12, 40])
@pytest.mark.parametrize(("dtype", "decades"), [("float32", 8), ("float64", 20)])
def test_a_graded_matrix_keeps_its_small_singular_values(arrays, n, dtype, decades):
    """Their product is the determinant, which the scales of the rows give with all its digits."""
    core = np.eye(n) + 0.3 * np.random.default_rng(0).normal(size=(5, n, n)) / n**0.5
    scales = np.logspace(0, -decades, n)
    values = arrays.fetch(linalg.svdvals(arrays.send((scales[:, None] * core).astype(dtype))))
    logarithms = np.log(values.astype(float)).sum(-1)
    assert_allclose(logarithms, np.log(scales).sum() + np.linalg.slogdet(core)[1], atol=1e-2)


def square_root(library, a):
    w, v = library.eigh(a)
    return v * w.sqrt() @ v.mT


def recomposed(library, a):
    u, s, vh = library.svd(a)
    return u * s @ vh


def polar_factor(library, a):
    u, _, vh = library.svd(a)
    return u @ vh


def top_projector(library, a):
    v = library.eigh(a)[1][:, -2:]
    return v @ v.mT


def top_term(library, a):
    w, v = library.eigh(a)
    return w[-1] * v[:, -1:] @ v[:, -1:].mT


def values_only(library, a):
    return library.eigvalsh(a).exp().sum() * a


def weights_like(a):
    return a.new_tensor(np.random.default_rng(1).normal(size=a.shape))


def gradient(function, library, a):
    a = a.clone().requires_grad_()
    (function(library, a) * weights_like(a)).sum().backward()
    return a.grad.numpy(force=True)


def rotated(values):
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values), len(values)))).Q
    a = q * values @ q.T
    return (a + a.T) / 2


on_torch = pytest.mark.parametrize("arrays", ["torch", "torch_cuda"], indirect=True)


@on_torch
@pytest.mark.parametrize(
    ("function", "a"),
    [
        (square_root, np.diag([1e4, 0.02, 0.01])),
        (square_root, np.array([[1, 0.5, 0], [0.5, 3, 0], [0, 0, 1e7]])),
        (recomposed, rotated(np.logspace(0, -4, 64))),
    ],
)
def test_small_values_beside_a_large_one_do_not_tie(arrays, torch, function, a):
    a = arrays.send(a.astype(np.float32))
    right = gradient(function, torch.linalg, a.double())
    assert relative_error(gradient(function, linalg, a), right) < 1e-3


@on_torch
@pytest.mark.parametrize("turn", [np.diag, rotated])
@pytest.mark.parametrize(
    ("function", "values", "may_be_nan"),
    [
        (polar_factor, [2, 2, 2], False),
        (top_projector, [1, 1, 3, 3], False),
        (top_projector, [0, 0, 0, 1, 2], False),
        (top_term, [1, 1, 1, 3], False),
        (top_term, [0, 0, 0, 3], False),
        (values_only, [1, 1, 2], False),
        (square_root, [4, 4, 4], True),
        (recomposed, [1, 1, 2], True),
    ],
)
def test_at_a_tie_a_gradient_is_exact_or_nan(arrays, torch, turn, function, values, may_be_nan):
    a = arrays.send(turn(np.float64(values)))
    found = gradient(function, linalg, a)
    direction = np.random.default_rng(1).normal(size=a.shape)
    step = 1e-6 * arrays.send(direction if function is polar_factor else direction + direction.T)
    change = function(torch.linalg, a + step) - function(torch.linalg, a - step)
    slope = (found * arrays.fetch(step)).sum()
    if not (may_be_nan and np.isnan(slope)):
        assert_allclose(slope, float((change * weights_like(a)).sum()) / 2, rtol=1e-6)


def test_a_long_scatter_keeps_its_digits(parse, device):
    graph = (
        "g (float[2] w, int64[n] i) => (float y) {t = Gather(w, i) y = ReduceMean<keepdims=0>(t)}"
    )
    feed = {"w": [1, 2], "i": np.zeros(4_000_000, np.int64), "y_grad": 1}
    assert_allclose(Session(grad(parse(graph)), device).run(None, feed)[1], [1, 0], rtol=1e-6)


def test_the_gradient_of_a_wide_pinv_needs_no_large_square(torch, memory_limit):
    a = torch.randn(5, 50_000, dtype=torch.float64)
    memory_limit(200 << 20)
    found = gradient(lambda library, a: library.pinv(a).T, linalg, a)
    right = gradient(lambda library, a: library.solve(a @ a.T, a), torch.linalg, a)
    assert relative_error(found, right) < 1e-9


@pytest.mark.parametrize("dtype", ["float", "double"])
@pytest.mark.parametrize("n", [1, 2, 15, 64, 30_011])
def test_fourier_transforms_are_numpys(parse, device, dtype, n):
    graph = f"""g ({dtype}[b,n,1] x, {dtype}[b,n,2] z)
        => ({dtype}[] a, {dtype}[] b, {dtype}[] c, {dtype}[] d) {{
        lengths = Shape<start=1, end=2>(x)
        length = Squeeze(lengths)
        a = DFT<onesided=1>(x)
        b = DFT(z)
        c = DFT<inverse=1>(z)
        d = DFT<inverse=1, onesided=1>(z, length)
    }}"""
    z = np.random.default_rng(0).normal(size=(3, n, 2)).astype(dtype[0])
    found = Session(parse(graph), device).run(None, {"x": z[..., :1], "z": z})
    x, z = z[..., 0].astype(float), z @ [1, 1j]
    expected = [np.fft.rfft(x), np.fft.fft(z), np.fft.ifft(z), np.fft.irfft(z, n)]
    for y, right in zip(found, expected, strict=True):
        assert relative_error(y @ [1, 1j][: y.shape[-1]], right) < 10 * np.finfo(y.dtype).eps
