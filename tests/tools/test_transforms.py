"""The subcommands that write a derivative or a batch, and random numbers from the command."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

X = np.array([[1.0, 2], [3, 4], [5, 6]])


@pytest.fixture
def cubes(model):
    return model("""g (double[n,2] x, double w, int64 k) => (double[n] y) <int64[1] last = {1}> {
        square = Mul(x, x)  cube = Mul(square, x)  sum = ReduceSum <keepdims=0> (cube, last)
        y = Mul(sum, w) }""")


def test_each_transform_writes_a_file_that_the_next_reads(cofactor, cubes, evaluate):
    cofactor(
        "jacobian", cubes, "--wrt", "x", "--batch-dims", 1, "--mode", "reverse", "-o", "j.onnx"
    )
    cofactor("jvp", "j.onnx", "--wrt", "x", "--of", "d_y_d_x", "-o", "t.onnx")
    shared = [word for name in ("x", "k", "x_tangent") for word in ("--shared", name)]
    cofactor("vmap", "t.onnx", *shared, "--axis-name", "trial", "-o", "v.onnx", "--strict")
    assert "float64[trial,n,2]" in cofactor("inspect", "v.onnx").stdout
    found = evaluate("v.onnx", {"x": X, "w": [1.0, 10], "k": 0, "x_tangent": np.ones_like(X)})
    assert_allclose(found["d_y_d_x"], [3 * X**2, 30 * X**2])
    assert_allclose(found["d_y_d_x_tangent"], [6 * X, 60 * X])


def test_a_strict_hessian_runs_in_onnx_runtime(cofactor, cubes, onnxruntime):
    cofactor("hessian", cubes, "--wrt", "x", "--batch-dims", 1, "-o", "h.onnx", "--strict")
    found = onnxruntime("h.onnx", {"x": X, "w": np.array(2.0), "k": np.array(0)})
    assert_allclose(found["d2_y_d_x_d_x"], 12 * X[..., None] * np.eye(2))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("jvp --wrt k", '"k"'),
        ("jacobian --of z", 'no output "z"'),
        ("jacobian --wrt x --batch-dims 2", "batch_dims is 2"),
        ("hessian --wrt nothing", '"nothing"'),
        ("vmap --shared nothing", '"nothing"'),
    ],
)
def test_bad_input(refused, cubes, arguments, says):
    subcommand, *flags = arguments.split()
    refused(subcommand, cubes, *flags, "-o", "out.onnx", says=says)


NOISY = "g (float[n,3] x) => (y) {z = RandomNormalLike(x)  t = Add(x, z)  y = Mul(t, t)}"


def test_a_seed_makes_runs_repeat(cofactor, model):
    def run(*flags):
        cofactor("run", model(NOISY), "-i", "[[1,2,3]]", "-o", "y.npy", *flags)
        return np.load("y.npy")

    assert_array_equal(run("--seed", 7), run("--seed", 7))
    assert not np.array_equal(run(), run())


def test_a_draw_is_fused_with_what_reads_it(cofactor, model, device):
    plan = cofactor("inspect", model(NOISY), "--plan=ir", "--dim", "n=4096", "--device", device)
    regions = plan.stdout.split(" fused nodes from ")[1:]
    assert any("UniformOfWords(" in region and 'Mul "y"' in region for region in regions)
