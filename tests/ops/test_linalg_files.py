"""The linear-algebra operators as files name them, against NumPy."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

RANDOM = np.random.default_rng(3)
Z = RANDOM.standard_normal((2, 4, 3)) + 1j * RANDOM.standard_normal((2, 4, 3))


def test_outputs_may_be_left_out(cofactor, model, device):
    path = model("""g (complex128[2,4,3] a)
        => (double[] s, complex128[] r, complex128[] p, complex128[] x, int32[] rank) {
        "", s = cofactor.linalg.Svd(a)
        "", r = cofactor.linalg.Qr(a)
        atol = Constant<value = double {1e-9}>()
        p = cofactor.linalg.Pinv(a, "", atol)
        x, rank = cofactor.linalg.Lstsq(a, a)
    }""")
    np.save("a.npy", Z)
    cofactor("run", path, "-i", "a.npy", "-o", "out.npz", "--device", device)
    found = np.load("out.npz")
    assert_allclose(found["s"], np.linalg.svd(Z, compute_uv=False))
    assert_allclose(found["r"], np.linalg.qr(Z, "r"))
    assert_allclose(found["p"], np.linalg.pinv(Z))
    assert_allclose(found["x"], np.broadcast_to(np.eye(3), (2, 3, 3)), atol=1e-14)
    assert found["rank"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("literal", "printed"),
    [
        ("[1+2j, -3, 0.5j]", "[1+2j, -3+0j, 0+0.5j]"),
        ("[(1 - 2j), -j, 1e+2-1e-2J]", "[1-2j, 0-1j, 100-0.01j]"),
        ("[nan+infj, -1e-3j, j]", "[nan+infj, 0-0.001j, 0+1j]"),
    ],
)
def test_complex_literals(cofactor, model, literal, printed):
    path = model("g (complex64[3] z) => (complex64[3] y) {y = Identity(z)}")
    assert cofactor("run", path, "-i", literal).stdout == f"y: complex64[3]\n{printed}\n"


@pytest.mark.parametrize("word", ["1+2", "1+2i", "1 2j", "2j+1", "1++2j", "()"])
def test_a_wrong_complex_literal_is_refused(refused, model, word):
    path = model("g (complex64[1] z) => (complex64[1] y) {y = Identity(z)}")
    refused("run", path, "-i", f"[{word}]", says=f'"{word}" is not a value of complex64')


def test_a_complex_gradient_is_a_file_of_our_domain(cofactor, refused, model):
    path = model("g (complex64[3,3] a) => (complex64[] d) {d = cofactor.linalg.Det(a)}")
    assert "passed" in cofactor("gradcheck", path, "--order", 2).stdout
    refused("grad", path, "-o", "gradient.onnx", "--strict", says="complex Det")
    cofactor("grad", path, "-o", "gradient.onnx")
    assert {
        node.domain for node in onnx.load("gradient.onnx").graph.node if node.op_type == "Det"
    } == {"cofactor.linalg"}
    a = Z[0, :3]
    np.save("a.npy", a)
    result = cofactor("run", "gradient.onnx", "-i", "a=a.npy", "-i", "d_grad=1", "-o", "out")
    assert "converted from complex128 to complex64" in result.stderr
    found = onnx.numpy_helper.to_array(onnx.load_tensor(Path("out/output_1.pb")))
    assert_allclose(found, np.conj(np.linalg.det(a) * np.linalg.inv(a).T), rtol=1e-5)
