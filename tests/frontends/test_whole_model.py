"""What concerns a model as a whole: its functions, the Gradient operator, what is unsupported."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

HEADER = """<ir_version: 10, opset_import: ["": 20, "local": 1, "ai.onnx.preview.training": 1]>"""
X = np.array([[[0, 1], [2, 4]]], np.float32)


def function(text, opset=20):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {text}\n'


def test_functions_nest_and_take_attributes_defaults_and_optional_inputs(model, evaluate):
    text = (
        "g (float[1,2,2] x) => (float[] t, float[] u, float[] v)"
        "{t = local.Twice <slope=3.0> (x) u, v = local.Leak(x)}"
        + function(
            "Twice <slope> (x) => (y) {t = local.Leak <s: float = @slope> (x) y = local.Leak(t, x)}"
        )
        + function(
            "Leak <s: float = 0.5> (x, low) => (y, x)"
            "{t = Neg(x) u = LeakyRelu <alpha: float = @s> (t) y = Clip(u, low)}"
        )
    )
    found = evaluate(model(text, HEADER), {"x": X})
    assert_allclose(found["t"], 3 * X)
    assert_allclose(found["u"], -0.5 * X)
    assert_allclose(found["v"], X)


def test_a_function_keeps_its_own_opset(model, evaluate):
    text = "g (float[1,2,2] x) => (float[] y) {y = local.Old(x)}" + function(
        "Old (x) => (y) {y = Softmax <axis=1> (x)}", 11
    )
    assert_allclose(evaluate(model(text, HEADER), {"x": X})["y"], np.exp(X) / np.exp(X).sum(), 1e-6)


@pytest.mark.parametrize(
    ("call", "bodies", "says"),
    [
        ("F0(x)", ["y = local.F1(x)", "y = local.F0(x)"], "calls itself"),
        (
            "F0(x)",
            [f"t = local.F{i + 1}(x) y = local.F{i + 1}(t)" for i in range(40)],
            "expand past the limit",
        ),
        ("F0(x, x)", ["y = Neg(x)"], "more inputs or outputs than its function"),
        ("F0 <k=1> (x)", ["y = Neg(x)"], 'its function has no attribute "k"'),
        ("F0(x)", ["y = Frobnicate(x)"], "unsupported operator: Frobnicate"),
    ],
)
def test_a_bad_function_is_refused(model, refused, call, bodies, says):
    functions = "".join(function(f"F{i} (x) => (y) {{{body}}}") for i, body in enumerate(bodies))
    refused(
        "inspect",
        model(f"g (float[2] x) => (float[] y) {{y = local.{call}}}{functions}", HEADER),
        says=says,
    )


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ('y = Neg(a) d = Gradient <xs=["a"], y="y"> (a)', -1),
        ('d = Gradient <xs=["a"], zs=["b"], y="y"> (a, b) t = Mul(a, b) y = Mul(t, a)', 2 * 2 * 5),
        ('y = Mul(a, a) d = Gradient <xs=["a"], y="y"> (b)', 2 * 5),
        ('z = Neg(a) y = Mul(a, z) d = Gradient <xs=["a"], zs=["z"], y="y"> (a, z)', -2),
        (
            't = Mul(a, a) y = Mul(t, a) e = Gradient <xs=["a"], y="y"> (a)'
            ' d = Gradient <xs=["a"], y="e"> (a)',
            6 * 2,
        ),
    ],
)
def test_the_gradient_operator(model, evaluate, nodes, expected):
    nodes = nodes.replace("Gradient", "ai.onnx.preview.training.Gradient")
    path = model(f"g (double a, double b) => (double d) {{{nodes}}}", HEADER)
    assert evaluate(path, {"a": 2.0, "b": 5.0})["d"] == expected


def test_inspect_lists_all_that_is_unsupported_at_once(model, cofactor):
    nodes = """q = QuantizeLinear(a, a) r = StringNormalizer(q) p = Pad <mode="mirror"> (r, a)
               n = Neg <fast=1> (p) y = Cast <to=17> (n)"""
    path = model(f"g (float[2] a, string[2] s) => (float[] y) {{{nodes}}}")
    message = cofactor("inspect", path, status=2).stderr
    for part in [
        'QuantizeLinear (node "q"; quantisation is out of scope)',
        'StringNormalizer (node "r"; strings are out of scope)',
        'Pad "p": the mode "mirror" is not supported',
        'Neg "n": the attribute "fast" is not supported',
        'Cast "y": the element type FLOAT8E4M3FN is not supported',
        'input "s": the element type STRING is not supported',
    ]:
        assert part in message
