"""If, Loop and Scan as files have them."""

import numpy as np
import onnx
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator

# The Loop comes before the node that its body reads, and has a weight of its own.
POWER = """g (double[n] x, int64 count) => (double[n] y) {
    going = Constant<value = bool {1}>()
    y = Loop(count, going, x)
        <body = step (int64 i, bool c, double[n] v) => (bool d, double[n] next)
        <double w = {2.0}> {
        d = Identity(c)
        scaled = Mul(v, w)
        next = Mul(scaled, factor)
    }>
    factor = Neg(x)
}"""


def test_a_loop_has_gradients_by_what_it_captures_and_by_its_weights(cofactor, model, device):
    cofactor("grad", model(POWER), "--wrt", "x", "--wrt", "w", "-o", "gradient.onnx", "--strict")
    onnx.checker.check_model("gradient.onnx", full_check=True)
    x = np.array([1.0, 3.0])
    inputs = ["-i", "x=[1,3]", "-i", "count=2", "-i", "y_grad=[1,1]", "--device", device]
    cofactor("run", "gradient.onnx", *inputs, "-o", "out.npz")
    found = np.load("out.npz")
    assert_allclose(found["y"], 4 * x**3)
    assert_allclose(found["x_grad"], 12 * x**2)
    assert_allclose(found["w_grad"], 4 * np.sum(x**3))


def test_a_scan_may_run_backwards_along_any_axis(cofactor, model, device):
    path = model("""g (double[2] start, double[2,3] x) => (double[2] total, double[2,3] sums) {
        total, sums = Scan(start, x) <num_scan_inputs = 1,
            scan_input_axes = [-1], scan_output_axes = [1],
            scan_input_directions = [1], scan_output_directions = [1],
            body = step (double[2] before, double[2] item) => (double[2] after, double[2] kept) {
                after = Add(before, item)
                kept = Identity(after)
            }>
    }""")
    result = cofactor(
        "run", path, "-i", "start=[0,10]", "-i", "x=[[1,2,3],[4,5,6]]", "--device", device
    )
    assert "[[6, 5, 3],\n [25, 21, 16]]" in result.stdout
    assert "passed" in cofactor("gradcheck", path, "--order", 2, "--device", device).stdout


def test_the_gradient_of_a_branch_runs_elsewhere(cofactor, model):
    path = model("""g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = yes () => (float[2] t) {t = Mul(x, x)},
            else_branch = no () => (float[2] e) {e = Neg(x)}>
    }""")
    cofactor("grad", path, "-o", "gradient.onnx", "--strict")
    x = np.array([3, 4], np.float32)
    for c, expected in ((True, 2 * x), (False, [-1, -1])):
        inputs = {"c": np.array(c), "x": x, "y_grad": np.ones_like(x)}
        assert_allclose(ReferenceEvaluator("gradient.onnx").run(["x_grad"], inputs)[0], expected)


def test_a_branch_that_the_shapes_rule_out_need_not_make_sense(cofactor, model):
    path = model("""g (float[batch,2] x) => (float[] y) <int64[1] one = {1}> {
        width = Shape<start = 1>(x)
        is_one = Equal(width, one)
        y = If(is_one) <then_branch = yes () => (float[] t) {t = Squeeze(x, one)},
            else_branch = no () => (float[] e) {e = Identity(x)}>
    }""")
    assert cofactor("run", path, "-i", "[[1,2]]").stdout == "y: float32[1,2]\n[[1, 2]]\n"


def test_mistakes_inside_a_body_are_named(refused, model):
    refused(
        "inspect", model(POWER.replace("Identity", "Nothing")), says="unsupported operator: Nothing"
    )
    refused("inspect", model(POWER.replace("v, w", "v, u")), says='nothing defines the value "u"')
    refused(
        "inspect",
        model(POWER.replace("going, x)", "going, x, x)")),
        says="3 inputs, but is given 4",
    )
    refused(
        "inspect",
        model(POWER.replace("<body", "<extra = 1, body")),
        says='"extra" is not supported',
    )
