"""Composite operators, with what ONNX's node tests leave out: old opsets, open sizes, gradients."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_allclose


@dataclass
class Case:
    """Nodes from the inputs a, b, c, ... to the output y. A size "n" is the batch."""

    nodes: str
    shapes: list
    opset: int = 22
    constants: dict = field(default_factory=dict)

    def inputs(self, batch):
        random = np.random.default_rng(0)
        shapes = [[batch if size == "n" else size for size in shape] for shape in self.shapes]
        return {
            name: random.standard_normal(shape, np.float32)
            for name, shape in zip("abcdefgh", shapes, strict=False)
        }

    def save(self):
        """Every size of the first input is left open."""
        sizes = [[f"a{i}" for i in range(len(self.shapes[0]))], *self.shapes[1:]]
        inputs = [
            f"float[{','.join(map(str, shape))}] {name}"
            for name, shape in zip("abcdefgh", sizes, strict=False)
        ]
        opsets = f'"": {self.opset}, "com.microsoft": 1, "ai.onnx.ml": 1'
        graph = f"g ({', '.join(inputs)}) => (float[] y) {{{self.nodes}}}"
        model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {graph}")
        for name, value in self.constants.items():
            array = np.array(value)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        onnx.save(model, "model.onnx")
        return "model.onnx"


IMAGE = ["n", 4, 5, 6]
GRID = [IMAGE, ["n", 3, 2, 2]]
CHANNELS = [IMAGE, [4], [4]]
ACTIVATIONS = ["Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid", "HardSwish", "Softsign", "Mish"]
REDUCTIONS = ["L1", "L2", "LogSumExp", "Mean", "Min", "Prod", "SumSquare"]
CASES = [
    *(Case(f"y = {op}(a)", [["n", 7]], 20) for op in ACTIVATIONS),
    *(
        Case(f"y = Reduce{op} <axes=[-1,1], keepdims=0> (a)", [["n", 2, 3]], 11)
        for op in REDUCTIONS
    ),
    Case('y = Gelu <approximate="tanh"> (a)', [["n", 7]]),
    Case("y = PRelu(a, b)", [IMAGE, [4, 1, 1]]),
    Case("y = Clip <min=-0.5, max=0.25> (a)", [["n", 7]], 7),
    Case("y = Max(a, b, c)", [["n", 3], [3], [1, 1]]),
    Case("y = Softmax(a)", [["n", 2, 3]], 11),
    Case("y = LogSoftmax <axis=2> (a)", [IMAGE], 7),
    Case("y, i = TopK <k=2, axis=1> (a)", [["n", 5, 2]], 9),
    Case("p, y = Split <axis=-1, split=[1,3]> (a)", [["n", 4]], 11),
    Case("y = Gemm <alpha=0.5, beta=2.0, transB=1> (a, b, c)", [["n", 3], [4, 3], [4]]),
    Case("y = Tile(a, r)", [["n", 2, 3]], constants={"r": [1, 3, 2]}),
    Case("y = Unique <sorted=0> (a)", [["n", 3]]),
    Case("y = Hardmax(a)", [["n", 2, 3]], 11),
    Case("i = NonZero(a) t = Transpose(i) y = GatherND(a, t)", [["n", 3]]),
    Case("y = Flatten <axis=-2> (a)", [IMAGE]),
    Case('y = DepthToSpace <blocksize=2, mode="CRD"> (a)', [IMAGE]),
    *(
        Case(f'y = Pad <mode="{mode}"> (a, p)', [["n", 4, 3]], constants={"p": [0, 3, 0, 0, 1, 2]})
        for mode in ("edge", "reflect", "wrap")
    ),
    Case("y = Compress <axis=1> (a, m)", [["n", 4]], constants={"m": [True, False, True]}),
    Case(
        "y = Conv <group=2, strides=[2,1], dilations=[1,2], pads=[1,0,2,1]> (a, b, c)",
        [IMAGE, [6, 2, 3, 2], [6]],
    ),
    Case('y = Conv <auto_pad="SAME_UPPER", strides=[2]> (a, b)', [["n", 2, 8], [3, 2, 3]]),
    Case("y = Conv <group=2> (a, b)", [["n", 2, 3, 3, 4], [2, 1, 2, 1, 3]]),
    Case("y = Conv(a, b)", [IMAGE, [3, 4, 1, 1]]),
    Case(
        "y = ConvTranspose <group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>"
        " (a, b, c)",
        [IMAGE, [4, 3, 3, 2], [6]],
    ),
    Case('y = ConvTranspose <auto_pad="SAME_LOWER", strides=[2]> (a, b)', [["n", 2, 4], [2, 3, 3]]),
    Case(
        "y = MaxPool <kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,0], ceil_mode=1> (a)", [IMAGE]
    ),
    Case(
        "y = AveragePool <kernel_shape=[2,3], strides=[2,2], pads=[1,0,0,1], ceil_mode=1> (a)",
        [IMAGE],
    ),
    Case("y = LpPool <kernel_shape=[2,2], p=3> (a)", [IMAGE], 18),
    Case(
        "p, i = MaxPool <kernel_shape=[2], strides=[2]> (a)"
        " y = MaxUnpool <kernel_shape=[2], strides=[2]> (p, i)",
        [["n", 2, 6]],
        12,
    ),
    Case("y = GlobalLpPool(a)", [IMAGE], 12),
    Case(
        "y = Col2Im <strides=[1,2], pads=[0,1,0,1]> (a, i, k)",
        [["n", 8, 6]],
        constants={"i": [3, 4], "k": [2, 2]},
    ),
    Case("v = Abs(e) y = BatchNormalization(a, b, c, d, v)", [*CHANNELS, [4], [4]], 9),
    Case("y = InstanceNormalization(a, b, c)", CHANNELS),
    Case("y = GroupNormalization <num_groups=2> (a, b, c)", CHANNELS, 21),
    Case("y = LayerNormalization <axis=2> (a, b, c)", [IMAGE, [5, 6], [6]]),
    Case("y = RMSNormalization(a, b)", [["n", 6], [6]], 23),
    Case("y = LpNormalization <axis=1> (a)", [IMAGE], 12),
    Case("y = LRN <size=3, alpha=0.5> (a)", [IMAGE]),
    *(
        Case(
            f'y = GridSample <mode="{mode}", padding_mode="{padding}", align_corners={aligned}>'
            " (a, b)",
            GRID,
            20,
        )
        for mode in ("linear", "nearest", "cubic")
        for padding, aligned in [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]
    ),
    Case("y = GridSample(a, b)", [["n", 2, 3, 4, 2], ["n", 2, 1, 2, 3]], 20),
    Case("y = AffineGrid(a, s)", [[2, 2, 3]], 20, {"s": [2, 1, 3, 4]}),
    Case('y = Upsample <mode="linear", scales=[1.0,1.0,2.0,1.5]> (a)', [IMAGE], 7),
    Case("y = Resize(a, s)", [IMAGE], 10, {"s": [1, 1, 0.6, 2.5]}),
    Case(
        'y = Resize <mode="cubic", axes=[2,3], antialias=1> (a, "", "", s)',
        [IMAGE],
        19,
        {"s": [3, 4]},
    ),
    Case(
        "y = Attention <is_causal=1> (a, b, c)",
        [["n", 4, 3, 2], ["n", 2, 3, 2], ["n", 2, 3, 5]],
        23,
    ),
    Case(
        "y = RotaryEmbedding <interleaved=1> (a, b, c)",
        [["n", 2, 3, 4], ["n", 3, 2], ["n", 3, 2]],
        23,
    ),
    Case(
        'y = RNN <hidden_size=2, direction="reverse", activations=["LeakyRelu"],'
        " activation_alpha=[0.3]> (a, b, c)",
        [[3, "n", 4], [1, 2, 4], [1, 2, 2]],
    ),
    Case(
        'y = GRU <hidden_size=2, direction="bidirectional", linear_before_reset=1> (a, b, c, d, l)',
        [[3, 2, 4], [2, 6, 4], [2, 6, 2], [2, 12]],
        constants={"l": np.array([3, 2], np.int32)},
    ),
    Case(
        's, y = GRU <hidden_size=2, clip=0.5> (a, b, c, "", "", d)',
        [[3, "n", 4], [1, 6, 4], [1, 6, 2], [1, "n", 2]],
    ),
    Case(
        's, h, y = LSTM <hidden_size=2, direction="bidirectional"> (a, b, c, d, l, e, f, g)',
        [[3, 2, 4], [2, 8, 4], [2, 8, 2], [2, 16], [2, 2, 2], [2, 2, 2], [2, 6]],
        constants={"l": np.array([1, 3], np.int32)},
    ),
    Case("y = LSTM <hidden_size=2, input_forget=1> (a, b, c)", [[3, "n", 4], [1, 8, 4], [1, 8, 2]]),
    Case(
        "w = Abs(b) y = SoftmaxCrossEntropyLoss <ignore_index=1> (a, t, w)",
        [[3, 4], [4]],
        13,
        {"t": [3, 1, 0]},
    ),
    Case("y = DFT <onesided=1> (a, l)", [["n", 5, 1]], 17, {"l": 7}),
    Case("y = STFT(a, s, b)", [["n", 11, 1], [4]], 17, {"s": 3}),
    *(
        Case(f'y = com.microsoft.CDist <metric="{metric}"> (a, b)', [["n", 3], [4, 3]])
        for metric in ("euclidean", "sqeuclidean")
    ),
    Case("y = ai.onnx.ml.Scaler <offset=[1.0,2.0], scale=[3.0,0.5]> (a)", [["n", 2]]),
    Case("y = ai.onnx.ml.ArrayFeatureExtractor(a, i)", [["n", 4]], constants={"i": [[3, 0, 3]]}),
]
for_each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.nodes)


@for_each_case
def test_it_agrees_with_onnx_runtime(case, evaluate, onnxruntime):
    expected = onnxruntime(case.save(), case.inputs(2))["y"]
    found = evaluate("model.onnx", case.inputs(2))["y"]
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5, strict=True)


@for_each_case
def test_its_gradient_agrees_with_finite_differences(case, cofactor, device):
    np.savez("in.npz", **case.inputs(2))
    cofactor("gradcheck", case.save(), "-i", "in.npz", "--device", device)


@for_each_case
def test_its_gradient_is_a_standard_file_that_takes_an_empty_batch(case, cofactor, evaluate):
    cofactor("grad", case.save(), "--strict", "-o", "gradient.onnx")
    onnx.checker.check_model("gradient.onnx", full_check=True)
    inputs = case.inputs(0)
    found = evaluate("gradient.onnx", {**inputs, "y_grad": evaluate("model.onnx", inputs)["y"]})
    for name, value in inputs.items():
        assert found[f"{name}_grad"].shape == value.shape
        assert np.isfinite(found[f"{name}_grad"]).all()


@pytest.mark.parametrize(
    ("node", "says"),
    [
        ("y = Conv(a)", "it has 1 inputs, but takes 2 to 3"),
        ("y = Conv(v, v)", '"v" is float32[3], but its rank must be at least 3'),
        ("y = Conv <strides=[0]> (a, a)", "strides must be 1 numbers from 1"),
        ("y = Conv <group=2> (a, a)", "X and W differ in their channels"),
        ("y = Conv <dilations=[2]> (a, a)", "a window that spans 9 does not fit the padded size 5"),
        ("y = MaxPool(a)", 'the attribute "kernel_shape" is missing'),
        ("y = Elu <alpha=1> (a)", 'the attribute "alpha" is of the wrong kind'),
        ("y, z = Split <axis=2> (a)", "the parts do not add up to the size of the axis"),
        ("y = Flatten <axis=4> (a)", "axis 4 is out of range for rank 3"),
        ("y = Resize(a, v)", "it needs either scales or sizes"),
        (
            'y = Pad <mode="mirror"> (a, v)',
            'the mode "mirror" is not supported, only constant, edge',
        ),
    ],
)
def test_a_mistake_names_the_node_and_the_cause(model, refused, node, says):
    path = model(f"g (float[2,3,5] a, float[3] v) => (float[] y) {{{node}}}")
    refused("inspect", path, says=f'"y": {says}')
