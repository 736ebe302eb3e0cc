"""PyTorch's autograd through cofactor.linalg and cofactor.torch.wrap."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cofactor
from cofactor import Session, linalg

pytestmark = pytest.mark.parametrize("arrays", ["torch", "torch_cuda"], indirect=True)

SOLVER = """g (double[batch,3,3] a, double[3,1] b, int64 k) => (double[] x, double[] d, int64 j)
    <int64 k = {0}>
    {x = cofactor.linalg.Solve(a, b) d = cofactor.linalg.Det(a) j = Neg(k)}"""


def leaf(arrays, *shape, dtype="float64"):
    parts = np.random.default_rng(len(shape)).normal(size=(2, *shape))
    values = parts[0] + 1j * parts[1] if dtype == "complex128" else parts[0]
    return arrays.send(values).requires_grad_()


# Each takes a module like numpy.linalg. None depends on the phases of vectors.
FUNCTIONS = {
    "inv": lambda la, a: la.inv(a),
    "solve": lambda la, a: la.solve(a, a[0, 0]),
    "det": lambda la, a: la.det(a),
    "slogdet": lambda la, a: la.slogdet(a).logabsdet,
    "cholesky": lambda la, a: la.cholesky(a @ a.mH),
    "qr": lambda la, a: la.qr(a).R,
    "eigh": lambda la, a: la.eigh(a + a.mH).eigenvectors.abs(),
    "eigvalsh": lambda la, a: la.eigvalsh(a),
    "eigvals": lambda la, a: la.eigvals(a).abs().sum(-1),
    "svd": lambda la, a: la.svd(a).Vh.abs(),
    "pinv": lambda la, a: la.pinv(a[..., :2], rtol=1e-9),
    "lstsq": lambda la, a: la.lstsq(a[0, :, :2], a[1])[0],
    "norm": lambda la, a: la.norm(a, "nuc", (1, 2)),
    "matrix_power": lambda la, a: la.matrix_power(a, -2),
    "matrix_exp": lambda la, a: la.matrix_exp(a),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_are_pytorchs(arrays, torch, name, dtype):
    a = leaf(arrays, 2, 3, 3, dtype=dtype)
    on_host = a.detach().cpu().requires_grad_()
    ours, theirs = FUNCTIONS[name](linalg, a), FUNCTIONS[name](torch.linalg, on_host)
    cotangent = torch.rand(theirs.shape, dtype=theirs.dtype, generator=torch.manual_seed(0))
    ours.backward(cotangent.to(arrays.device))
    theirs.backward(cotangent)
    assert_allclose(arrays.fetch(a.grad), on_host.grad, rtol=1e-8, atol=1e-10)


def test_two_orders_agree_with_finite_differences(arrays, torch, parse):
    layer = cofactor.torch.wrap(Session(parse(SOLVER), arrays.device))
    inputs = leaf(arrays, 2, 3, 3), leaf(arrays, 3, 1)
    assert torch.autograd.gradcheck(layer, inputs)
    assert torch.autograd.gradgradcheck(layer, inputs, fast_mode=True)


def test_a_wrapped_session_takes_names_and_can_be_copied(arrays, torch, parse):
    layer = copy.deepcopy(cofactor.torch.wrap(Session(parse(SOLVER))))  # on the CPU
    a, b = leaf(arrays, 2, 3, 3), np.ones((3, 1))[::-1]
    x, d, j = layer(a, k=4, b=b)
    assert (x.requires_grad, j.requires_grad, j.item()) == (True, False, -4)
    d.sum().backward()
    matrices = arrays.fetch(a)
    assert_allclose(x.detach(), np.linalg.solve(matrices, b))
    cofactors = np.linalg.det(matrices)[:, None, None] * np.linalg.inv(matrices).mT
    assert_allclose(arrays.fetch(a.grad), cofactors)
    with pytest.raises(TypeError, match="needs 2 inputs, not 3"):
        layer(a, b, b)


def test_an_input_that_was_overwritten_is_noticed(arrays):
    a = leaf(arrays, 3, 3) * 1
    y = linalg.inv(a)
    a.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_lazy_views_and_bfloat16(arrays, torch):
    z = leaf(arrays, 3, 3, dtype="complex128").detach()
    values = arrays.fetch(z)
    assert_allclose(arrays.fetch(linalg.inv(z.conj())), np.linalg.inv(values.conj()))
    assert_allclose(arrays.fetch(linalg.det(z[:1, :1].conj().imag)), -values[0, 0].imag)
    halved = linalg.inv(torch.eye(2, dtype=torch.bfloat16, device=arrays.device) * 2)
    assert (halved.dtype, halved.tolist()) == (torch.bfloat16, [[0.5, 0], [0, 0.5]])


def test_forward_mode(arrays, torch):
    dual, eye = torch.autograd.forward_ad, torch.eye(2, device=arrays.device)
    with dual.dual_level():
        tangent = dual.unpack_dual(linalg.inv(dual.make_dual(2 * eye, eye))).tangent
    torch.testing.assert_close(tangent, -eye / 4)


def test_a_cotangent_that_is_only_flagged_as_zero(arrays, torch):
    a = torch.eye(2, device=arrays.device).requires_grad_()
    linalg.inv(a).sgn().sum().backward()
    assert not a.grad.any()
