"""Corners of ONNX that its node tests leave out, and files as converters write them."""

import pickle

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

from cofactor import Model, Session, grad

f32, i64 = np.float32, np.int64


def one_node(op, inputs, opset=22, outputs=("y",), **attributes):
    """A model and its feed."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feed = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
    node = helper.make_node(op, names, outputs, **attributes)
    graph = helper.make_graph([node], "g", declared, results)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def text(body, opset=18, ir=8):
    return onnx.parser.parse_model(f'<ir_version:{ir}, opset_import:["":{opset}, "l":1]> {body}')


Q, K = np.zeros((1, 1, 1, 1), f32), np.zeros((1, 1, 4, 1), f32)
V, FIVE = f32([1, 2, 3, 4]).reshape(K.shape), f32([1, 2, 3, 4, 5])


def resize(x, scale, coordinates, **attributes):
    inputs = [x, None, f32([scale])]
    return one_node("Resize", inputs, 19, coordinate_transformation_mode=coordinates, **attributes)


# A node, and its last output.
CASES = {
    "a causal query lies at the end of its cache": (
        one_node("Attention", [Q, K, V, None, None, None, i64([3])], 24, is_causal=1),
        2,
    ),
    "a query that sees no key": (one_node("Attention", [Q, K, V, np.zeros((1, 4), bool)], 23), 0),
    "scores come before the softcap": (
        one_node("Attention", [Q + 3, K + 3, V], 23, ["y", "", "", "s"], softcap=2.0),
        9,
    ),
    "unpooling by offsets in the result": (
        one_node(
            "MaxUnpool", [f32([[[[7]]]]), i64([[[[4]]]]), i64([1, 1, 3, 3])], kernel_shape=[2, 2]
        ),
        [[[[0, 0, 0], [0, 7, 0], [0, 0, 0]]]],
    ),
    "aligned corners": (resize(FIVE, 1.5, "align_corners", mode="linear"), np.linspace(1, 5, 7)),
    "resizing to one": (resize(FIVE[:4], 0.4, "pytorch_half_pixel", mode="linear"), 1),
    "resizing by a third": (
        resize(np.arange(18, dtype=f32), 1 / 3, "asymmetric", nearest_mode="floor"),
        range(0, 18, 3),
    ),
    "cropping comes before wrapping": (
        one_node("Pad", [FIVE, i64([-2, 2])], mode="wrap"),
        [3, 4, 5, 3, 4],
    ),
    "a large odd exponent": (one_node("Pow", [f32([-1, -1]), i64([2**24 + 1, 2**60 + 1])]), -1),
    "the default bound of an old Clip": (
        one_node("Clip", [f32([np.inf])], 9, min=0.0),
        np.finfo(f32).max,
    ),
    "Hamming's window before opset 29": (one_node("HammingWindow", [i64(2)], 22), [4 / 46, 1]),
    "Hamming's window since": (one_node("HammingWindow", [i64(2)], 29), [0.08, 1]),
    "Elu near 0": (one_node("Elu", [f32([-1e-10])]), -1e-10),
    "a signal of rank 2": (
        one_node("STFT", [FIVE[None], i64(2), None, i64(2)]),
        [[[[3, 0], [-1, 0]], [[7, 0], [-1, 0]]]],
    ),
    "shifts of narrow integers": (
        one_node("BitShift", [np.uint8([200]), np.uint8([1])], direction="LEFT"),
        144,
    ),
    "the complement of an unsigned integer": (one_node("BitwiseNot", [np.uint16([1])]), 65534),
}


@pytest.mark.parametrize("case", CASES)
def test_a_node_and_its_strict_copy(case, device):
    (model, feed), expected = CASES[case]
    strict = Model(model).to_bytes(strict=True)
    onnx.checker.check_model(strict, full_check=True)
    for source in (model, strict):
        assert_allclose(Session(source, device).run(None, feed)[-1], expected, rtol=1e-6)


def test_a_copy_keeps_the_checks(onnxruntime):
    model, feed = one_node("Split", [FIVE, i64([1, 1])], outputs=["a", "b"])
    with pytest.raises(ValueError, match="do not add up"):
        pickle.loads(pickle.dumps(Session(model))).run(None, feed)
    with pytest.raises(Exception, match=r"\[check: "):
        onnxruntime(Model(model).to_bytes(strict=True), feed)


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]], ids=["offsets", "coordinates"])
def test_a_sparse_initializer(indices):
    model = text("g (float x) => (float[2,2] y) {y = Add(x, w)}")
    parts = numpy_helper.from_array(f32([5, 7]), "w"), numpy_helper.from_array(i64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    assert_array_equal(Session(model).run(None, {"x": 1})[0], [[1, 6], [8, 1]])


def test_a_subgraph_of_ir_3_lists_its_weights_as_inputs():
    graph = """g (bool c) => (float y) {y = If(c) <
        then_branch = a (float w = {1.0}) => (float u) {u = Identity(w)},
        else_branch = b (float z = {2.0}) => (float v) {v = Identity(z)}>}"""
    assert Session(text(graph, 9, 3)).run(None, {"c": False})[0] == 2


def test_a_function_takes_a_graph_as_an_attribute():
    model = text("""g (bool c) => (float y) {
            y = l.F <t = a () => (float u) {u = Constant<value_float=1.0>()}> (c)}
        <domain: "l", opset_import: ["": 18]>
        F <t> (c) => (y) {y = If <then_branch: graph = @t, else_branch: graph = @t> (c)}""")
    assert Session(model).run(None, {"c": True})[0] == 1


def test_a_rank_that_only_a_run_can_tell():
    model = text("""g (float[n,k] x) => (int64[] i, float[] y) <int64[1] one = {1}> {
        k = Shape<start=1>(x)
        thin = Equal(k, one)
        z = If(thin) <then_branch = a () => (float[n] p) {p = Squeeze(x, one)},
                      else_branch = b () => (float[n,k] q) {q = Identity(x)}>
        i = ArgMax<keepdims=0>(z)
        y = MatMul(z, z)}""")
    session = Session(grad(model))
    i, y, x_grad = session.run(None, {"x": [[1], [2]], "y_grad": 1})
    assert (i, y, x_grad.tolist()) == (1, 5, [[2], [4]])
    assert session.run(["i"], {"x": np.eye(2, dtype=f32), "y_grad": np.eye(2, dtype=f32)})[
        0
    ].tolist() == [0, 1]


def test_an_input_that_is_an_output_has_a_gradient():
    session = Session(grad(text("g (float[2] x) => (float[2] x) {}")))
    assert session.run(["x_input_grad"], {"x": [1, 2], "x_grad": [3, 4]})[0].tolist() == [3, 4]


@pytest.mark.parametrize(("producer", "iterations"), [("", 5), ("cofactor", 1)])
def test_a_loop_with_only_a_count_ignores_its_body_unless_the_first_release_wrote_it(
    producer, iterations
):
    model = text("""g (int64 n, float x) => (float y) <float one = {1}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
            w = Add(v, one)
            d = Less(w, v)}>}""")
    model.producer_name = producer
    for source in (model, Model(model).to_bytes()):
        assert Session(source).run(None, {"n": 5, "x": 0})[0] == iterations


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "name", ["Ridge", "LogisticRegression", "RidgeClassifier", "SGDClassifier"]
)
def test_scikit_learns_linear_models(downloaded, name, classes):
    convert = downloaded("skl2onnx").to_onnx
    from sklearn import linear_model, pipeline, preprocessing

    x = np.random.default_rng(0).normal(size=(60, 4)).astype(f32)
    estimator = getattr(linear_model, name)(random_state=0)
    fitted = pipeline.make_pipeline(preprocessing.StandardScaler(), estimator)
    fitted.fit(x, x[:, :classes].argmax(1))
    has_probabilities = hasattr(fitted, "predict_proba")
    if has_probabilities:
        with pytest.raises(NotImplementedError, match='"zipmap": False'):
            Session(convert(fitted, x))
    options = {"zipmap": False} if has_probabilities or name == "SGDClassifier" else None
    outputs = Session(convert(fitted, x, options=options)).run(None, {"X": x})
    assert_allclose(outputs[0].ravel(), fitted.predict(x), atol=1e-5)
    if has_probabilities:
        assert_allclose(outputs[1], fitted.predict_proba(x), atol=1e-6)
