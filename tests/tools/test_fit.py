"""`cofactor fit`, on least-squares problems whose answers NumPy knows."""

import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

LINE = """g (float[n,3] x, float[n] y) => (float[n] fitted, float loss)
<float[3] w = {0, 0, 0}, float b = {0}> {
  half = Constant <value = float {0.5}> ()
  product = MatMul(x, w)
  fitted = Add(product, b)
  miss = Sub(fitted, y)
  square = Mul(miss, miss)
  mean = ReduceMean <keepdims = 0> (square)
  loss = Mul(mean, half)
}"""
FIT = ["--loss", "loss", "-i", "data.npz", "-o", "out.onnx"]


@pytest.fixture
def line(model):
    """The model's file. Its data are in data.npz."""
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 3))
    y = x @ [1, -2, 0.5] + 0.7 + 0.1 * random.normal(size=50)
    np.savez("data.npz", x=x.astype("f"), y=y.astype("f"))
    return model(LINE)


def least_squares(with_offset=True):
    data = np.load("data.npz")
    design = np.c_[data["x"], np.ones(50)] if with_offset else data["x"]
    solution, squares, *_ = np.linalg.lstsq(design, data["y"])
    return solution, squares[0] / 100


def weights(path="out.onnx"):
    return {w.name: onnx.numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer}


@pytest.mark.parametrize(
    "flags", [[], ["--optimizer", "sgd", "--momentum", "0.9"], ["--optimizer", "lbfgs"]]
)
def test_each_optimizer_finds_the_least_squares_line(cofactor, line, device, flags):
    result = cofactor("fit", line, *FIT, "--device", device, *flags)
    solution, loss = least_squares()
    assert_allclose([*weights()["w"], weights()["b"]], solution, atol=1e-3)
    report = dict(row.split(": ") for row in result.stdout.splitlines())
    assert report["trained"] == "w, b"
    assert_allclose(float(report["final loss"]), loss, rtol=1e-3)
    assert result.stderr == ""
    cofactor("run", "out.onnx", "-i", "data.npz", "-o", "out.npz")
    assert_allclose(np.load("out.npz")["loss"], float(report["final loss"]), rtol=1e-5)


def test_only_the_named_weights_change_and_external_ones_move_in(cofactor, line):
    Path("source").mkdir()
    proto = onnx.parser.parse_model(Path(line).read_text())
    for weight in proto.graph.initializer:  # only raw data go outside
        weight.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name)
        )
    nodes = list(proto.graph.node)
    onnx.save(proto, "source/m.onnx", save_as_external_data=True, size_threshold=0)
    cofactor("fit", "source/m.onnx", *FIT, "--wrt", "w", "--optimizer", "lbfgs")
    assert_allclose(weights()["w"], least_squares(with_offset=False)[0], atol=1e-3)
    assert_array_equal(weights()["b"], 0)
    assert list(onnx.load("out.onnx").graph.node) == nodes


def test_a_trained_input_or_constant_becomes_a_weight(cofactor, model):
    path = model("""g (double[2] x) => (double[2] loss) {
      c = Constant <value = double[2] {3, 1}> ()
      difference = Sub(x, c)
      loss = Mul(difference, difference)
    }""")
    flags = ["--wrt", "x", "--wrt", "c", "--optimizer", "sgd", "--lr", "0.25", "--steps", "1"]
    cofactor("fit", path, "--loss", "loss", "-i", "x=[1,-1]", "-o", "out.onnx", *flags)
    assert {name: w.tolist() for name, w in weights().items()} == {"x": [2, 0], "c": [2, 0]}
    assert "[0, 0]" in cofactor("run", "out.onnx").stdout


def test_what_may_be_a_literal_is_not_trained_unasked(cofactor, refused, line):
    foreign = onnx.load(line)
    foreign.producer_name = "pytorch"
    onnx.save(foreign, "foreign.onnx")
    refused("fit", "foreign.onnx", *FIT, says='"b" may be a weight or a literal')
    cofactor("grad", line, "--of", "loss", "-o", "gradient.onnx")
    assert weights("gradient.onnx").keys() == {"w", "b"}


def test_a_terminal_shows_the_progress(programs, line):
    ours, theirs = pty.openpty()
    subprocess.run(
        [programs / "cofactor", "fit", line, *FIT, "--steps=4"], stderr=theirs, check=True
    )
    shown = os.read(ours, 1000).decode()
    os.close(ours)
    os.close(theirs)
    assert f"[{'#' * 7:30}] 1/4  loss " in shown
    assert f"[{'#' * 30}] 4/4  loss " in shown


@pytest.mark.parametrize(
    ("flags", "says", "status"),
    [
        (["--optimizer", "newton"], "newton", 2),
        (["--lr", "-1"], "learning rate must be positive and finite, but is -1", 2),
        (["--steps", "-5"], "steps is negative: -5", 2),
        (["--wrt", "v"], 'no value named "v"', 2),
        (["--optimizer", "sgd", "--lr", "100"], "the loss is inf: try a lower learning rate", 1),
        (["--steps", "1000000000", "--timeout", "0.2"], "time", 1),
    ],
)
def test_a_failure_keeps_the_old_file(refused, line, flags, says, status):
    Path("out.onnx").write_text("old")
    refused("fit", line, *FIT, *flags, says=says, status=status)
    assert Path("out.onnx").read_text() == "old"


def test_what_cannot_work_is_refused_before_the_training(refused, line, model):
    refused("fit", line, *FIT[:-1], "missing/out.onnx", says="its folder is missing")
    refused("fit", line, *FIT[:-1], "out.onnxtxt", says="written in binary")
    refused("fit", line, "--loss", "loss", "-o", "out.onnx", says='"x" is missing')
    bare = model("g (float x) => (float loss) {loss = Abs(x)}")
    refused("fit", bare, "--loss", "loss", "-i", "1", "-o", "out.onnx", says="with --wrt")


def test_a_branch_on_a_weight_follows_it(cofactor, model):
    path = model("""g (double x) => (double loss) <double w = {1}, double zero = {0}> {
        positive = Greater(w, zero)
        y = If <then_branch = a () => (double p) {p = Identity(w)},
                else_branch = b () => (double q) {q = Add(w, w)}> (positive)
        error = Sub(y, x)  loss = Mul(error, error) }""")
    flags = ["--loss", "loss", "--wrt", "w", "-i", "x=-6", "--optimizer", "lbfgs"]
    cofactor("fit", path, *flags, "-o", "fitted.onnx")
    (w,) = [w for w in onnx.load("fitted.onnx").graph.initializer if w.name == "w"]
    assert_allclose(onnx.numpy_helper.to_array(w), -3, rtol=1e-6)
