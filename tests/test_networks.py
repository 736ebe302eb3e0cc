"""Whole neural networks, against ONNX Runtime."""

import importlib
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_allclose

# Each has its input, its nodes, and the shapes of its weights.
NETWORKS = {
    "mlp": (
        "float[batch,8]",
        "h = Gemm <transB=1> (x, w, b) r = Relu(h) o = Gemm(r, v) y = Tanh(o)",
        {"w": [16, 8], "b": [16], "v": [16, 3]},
    ),
    "transformer_block": (
        "float[batch,length,8]",
        """n = LayerNormalization(x, scale, b) p = MatMul(n, w)
           split = Constant <value_ints=[0,0,6,4]> () r = Reshape(p, split)
           heads = Transpose <perm=[0,2,1,3]> (r) q, k, u = Split <axis=1, num_outputs=3> (heads)
           kt = Transpose <perm=[0,1,3,2]> (k) scores = MatMul(q, kt) attention = Softmax(scores)
           mixed = MatMul(attention, u) t = Transpose <perm=[0,2,1,3]> (mixed)
           shape = Shape(x) merged = Reshape(t, shape) h = Add(x, merged)
           f = MatMul(h, v) g = Gelu(f) y = Add(h, g)""",
        {"scale": [8], "b": [8], "w": [8, 24], "v": [8, 8]},
    ),
    "convolutional": (
        "float[batch,4,8,8]",
        """c = Conv <pads=[1,1,1,1]> (x, w, b) r = Relu(c)
           p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (r) u = ConvTranspose(p, v)
           g = GlobalAveragePool(u) f = Flatten(g) y = LogSoftmax(f)""",
        {"w": [5, 4, 3, 3], "b": [5], "v": [5, 3, 2, 2]},
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_strict_gradient_is_valid_and_agrees_in_onnx_runtime(
    name, cofactor, evaluate, onnxruntime, device
):
    declaration, nodes, weights = NETWORKS[name]
    random = np.random.default_rng(0)
    network = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> g ({declaration} x) => (float[] y) {{{nodes}}}'
    )
    for weight, shape in weights.items():
        value = random.standard_normal(shape, np.float32) / 2
        network.graph.initializer.append(onnx.numpy_helper.from_array(value, weight))
    onnx.save(network, "network.onnx")
    wrt = [word for value in ["x", *weights] for word in ("--wrt", value)]
    cofactor("grad", "network.onnx", *wrt, "--strict", "-o", "gradient.onnx")
    onnx.checker.check_model("gradient.onnx", full_check=True)

    shape = [dim.dim_value or 3 for dim in network.graph.input[0].type.tensor_type.shape.dim]
    inputs = {"x": random.standard_normal(shape, np.float32)}
    y = onnxruntime("network.onnx", inputs)["y"]
    np.savez("x.npz", **inputs)
    cofactor("gradcheck", "network.onnx", "-i", "x.npz", *wrt, "--device", device)
    inputs["y_grad"] = random.standard_normal(y.shape, np.float32)
    found = evaluate("gradient.onnx", inputs)
    assert_allclose(found["y"], y, rtol=1e-4, atol=1e-4)
    for output, expected in onnxruntime("gradient.onnx", inputs).items():
        assert_allclose(found[output], expected, rtol=1e-4, atol=1e-4, err_msg=output)


@pytest.fixture(scope="session")
def minilm(without_download):
    try:
        hub = importlib.import_module("huggingface_hub")
        return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:
        without_download(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")


def sentences(batch, length):
    """Random tokens, of which later sentences have fewer."""
    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < length - 3 * np.arange(batch)[:, None]
    return {
        "input_ids": tokens,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": 0 * tokens,
    }


def test_minilm_agrees_with_onnx_runtime(minilm, evaluate, onnxruntime):
    inputs = sentences(3, 21)
    found = evaluate(minilm, inputs)
    for name, expected in onnxruntime(minilm, inputs).items():
        assert_allclose(found[name], expected, rtol=1e-4, atol=2e-5, strict=True)


def test_a_weight_of_minilm_has_the_gradient_of_finite_differences(
    minilm, cofactor, evaluate, onnxruntime
):
    network = onnx.load(minilm)
    read = [name for node in network.graph.node if node.op_type == "MatMul" for name in node.input]
    weights = {weight.name: weight for weight in network.graph.initializer}
    weight = next(weights[name] for name in read if name in weights)  # of the first layer
    value = onnx.numpy_helper.to_array(weight)
    random = np.random.default_rng(1)
    direction = random.standard_normal(value.shape, np.float32)
    inputs = sentences(2, 9)
    cotangent = random.standard_normal((2, 9, 384), np.float32)

    cofactor("grad", minilm, "--wrt", weight.name, "-o", "gradient.onnx")
    gradient = evaluate("gradient.onnx", {**inputs, "last_hidden_state_grad": cotangent})
    Path("gradient.onnx").unlink()

    def loss(step):
        weight.CopyFrom(onnx.numpy_helper.from_array(value + step * direction, weight.name))
        output = onnxruntime(network.SerializeToString(), inputs)["last_hidden_state"]
        return np.sum(output * cotangent, dtype=np.float64)

    step = 2e-4
    expected = (loss(step) - loss(-step)) / (2 * step)
    assert np.sum(gradient[f"{weight.name}_grad"] * direction) == pytest.approx(expected, rel=5e-3)
