"""Models in ONNX Runtime, with our library for the parts that it cannot run."""

import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

from cofactor import Model, for_onnxruntime, grad, onnxruntime_library

INVERSE = "g (double[b,n,n] a) => (double[b,n,n] y) {[s_inv] y = cofactor.linalg.Inverse(a)}"
CASES = os.environ.get("COFACTOR_MODEL_CASES")


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def regular(*shape, dtype=np.float64):
    return normal(*shape, dtype=dtype) + 5 * np.eye(shape[-1], dtype=dtype)


def with_weights(model, **weights):
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def wrapped(model):
    return onnx.load_from_string(for_onnxruntime(model).to_bytes())


def operators(model):
    return [node.op_type for node in wrapped(model).graph.node if node.op_type != "Constant"]


@pytest.fixture(scope="module")
def load(downloaded):
    runtime = downloaded("onnxruntime")

    def session_of(file):
        options = runtime.SessionOptions()
        options.register_custom_ops_library(str(onnxruntime_library()))
        return runtime.InferenceSession(file, options)

    return session_of


@pytest.fixture(scope="module")
def serve(load):
    def session_of(model):
        file = for_onnxruntime(model).to_bytes()
        onnx.checker.check_model(file, full_check=True)
        return load(file)

    return session_of


@pytest.mark.parametrize(
    "case", sorted(Path(CASES).iterdir()) if CASES else [], ids=os.path.basename
)
def test_a_model_case_and_its_gradient(serve, case):
    def read(kind):
        files = sorted(case.glob(f"test_data_set_0/{kind}_*.pb"))
        return {
            int(f.stem.split("_")[-1]): numpy_helper.to_array(onnx.load_tensor(f)) for f in files
        }

    model = Model(case / "model.onnx")
    limits = json.loads((case / "data.json").read_text())
    feed = {model.inputs[i].name: x for i, x in read("input").items()}
    for found, expected in zip(serve(model).run(None, feed), read("output").values(), strict=True):
        assert_allclose(found, expected, limits["rtol"], limits["atol"], strict=True)

    feed |= {f"{model.outputs[i].name}_grad": x for i, x in read("grad_output").items()}
    expected = {f"{model.inputs[i].name}_grad": x for i, x in read("grad_input").items()}
    gradients = serve(grad(model)).run(list(expected), feed)
    assert gradients
    for found, wanted in zip(gradients, expected.values(), strict=True):
        assert_allclose(found, wanted, limits["grad_rtol"], limits["grad_atol"], strict=True)


def test_open_sizes_and_names(serve, parse):
    session = serve(parse(INVERSE))
    ends = [(end.name, end.shape) for end in session.get_inputs() + session.get_outputs()]
    assert ends == [("a", ["b", "n", "n"]), ("y", ["b", "n", "n"])]
    for shape in (3, 2, 2), (1000, 4, 4), (0, 3, 3), (1, 70, 70):
        a = regular(*shape)
        assert_allclose(session.run(None, {"a": a})[0], np.linalg.inv(a), 1e-7, 1e-9, strict=True)
    with pytest.raises(Exception, match='input "a"'):
        session.run(None, {"a": normal(1, 2, 3)})


def test_a_singular_matrix_is_an_error_that_names_the_node(serve, parse):
    session, a = serve(parse(INVERSE)), regular(40, 3, 3)
    singular = a.copy()
    singular[7] = 0
    with pytest.raises(Exception, match=r'Inverse "s_inv": matrix \[7\] is singular'):
        session.run(None, {"a": singular})
    assert_allclose(session.run(None, {"a": a})[0], np.linalg.inv(a))


def test_a_check_whose_result_nobody_reads(serve, parse):
    text = "g (float[2,2] a) => (float[2,2] y) {unread = cofactor.linalg.Cholesky(a) y = Neg(a)}"
    session, a = serve(parse(text)), np.eye(2, dtype=np.float32)
    assert_array_equal(session.run(None, {"a": a})[0], -a)
    with pytest.raises(Exception, match='Cholesky "unread"'):
        session.run(None, {"a": -a})


def test_a_network_stays_outside_and_small_matrices_inside(serve, parse):
    w, c, v, f = (normal(*s, dtype=np.float32) / 8 for s in [(32, 9), (9,), (3, 100), (3, 3)])
    model = parse("""g (float[b,32] x, float[b,3,3] p) => (float[b,3,100] y)
        <int64[3] shape = {-1, 3, 3}> {
        predicted = MatMul(p, f)
        prior = cofactor.linalg.Inverse(predicted)
        linear = MatMul(x, w) biased = Add(linear, c) hidden = Relu(biased)
        noise = Reshape(hidden, shape)
        information = Add(prior, noise)
        posterior = cofactor.linalg.Inverse(information)
        y = MatMul(posterior, v)}""")
    f += np.eye(3, dtype=np.float32)
    with_weights(model, w=w, c=c, v=v, f=f)
    assert operators(model) == ["MatMul", "Add", "Relu", "Model", "MatMul"]
    assert {weight.name for weight in wrapped(model).graph.initializer} == {"w", "c", "v"}
    x, p = normal(5, 32, dtype=np.float32) / 10, regular(5, 3, 3, dtype=np.float32) / 5
    expected = np.linalg.inv(np.linalg.inv(p @ f) + np.maximum(x @ w + c, 0).reshape(5, 3, 3)) @ v
    assert_allclose(serve(model).run(None, {"x": x, "p": p})[0], expected, atol=1e-5)


def test_a_complex_value_passes_a_network(serve, parse):
    model = parse("""g (double[b,20,2] x) => (double[b,20,2] y) {
        z = cofactor.linalg.ViewAsComplex(x)
        size = Abs(z)
        mask = MatMul(size, w)
        factor = cofactor.linalg.Complex(mask, size)
        masked = Mul(z, factor)
        y = cofactor.linalg.ViewAsReal(masked)}""")
    x, w = normal(3, 20, 2), normal(20, 20)
    assert operators(with_weights(model, w=w)) == ["Model", "MatMul", "Model"]
    z = x.view(complex)[..., 0]
    (y,) = serve(model).run(None, {"x": x})
    assert_allclose(y.view(complex)[..., 0], z * (abs(z) @ w + 1j * abs(z)))


@pytest.mark.parametrize(
    ("text", "end"),
    [
        ("g (complex64[2] z) => (float[2] y) {y = Abs(z)}", 'input "z"'),
        ("g (float[2] x) => (complex64[2] z) {z = cofactor.linalg.Complex(x, x)}", 'output "z"'),
    ],
)
def test_a_complex_input_or_output_is_refused(parse, text, end):
    with pytest.raises(NotImplementedError, match=f"{end} is complex.*ViewAsComplex"):
        for_onnxruntime(parse(text))


def test_a_function_in_a_branch_in_a_loop(serve):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "cofactor.linalg": 1, "local": 1]>
        g (double[n,n] a, int64 count, bool invert) => (double[n,n] y, double[?,n,n] all) {
            y, all = Loop(count, "", a) <body = body (int64 i, bool go, x) => (bool on, next, row) {
                on = Identity(go)
                chosen = If(invert) <then_branch = yes () => (r) {r = local.Invert(x)},
                                     else_branch = no () => (r) {r = Neg(x)}>
                next = Add(chosen, a)
                row = Identity(next)}>}
        <domain: "local", opset_import: ["cofactor.linalg": 1]>
        Invert (m) => (r) {r = cofactor.linalg.Inverse(m)}""")
    session = serve(model)
    for order, invert in (2, True), (2, False), (80, True):
        rows = [a := regular(order, order)]
        for _ in range(3):
            rows.append((np.linalg.inv(rows[-1]) if invert else -rows[-1]) + a)
        found = session.run(None, {"a": a, "count": np.array(3), "invert": np.array(invert)})
        assert_allclose(found[0], rows[-1], atol=1e-8)
        assert_allclose(found[1], rows[1:], atol=1e-8)


UNARY = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Relu": np.abs,
    "Transpose": np.transpose,
    "Trilu": np.triu,
    "ReduceMax": lambda x: x.max(keepdims=True),
}
OF_FLOATS = {
    "Atan": np.arctan,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Softplus": lambda x: np.log1p(np.exp(x)),
    "Sqrt": np.sqrt,
}
BINARY = {"Add": np.add, "Max": np.maximum, "Mod": np.mod, "Mul": np.multiply, "Pow": np.power}


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int16", "int32", "int64"])
def test_standard_operators_in_other_types(serve, dtype):
    x = np.array([[1, 2], [3, 2]], dtype)
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    for op, function in (UNARY | BINARY | (OF_FLOATS if x.dtype.kind == "f" else {})).items():
        arity = 2 if op in BINARY else 1
        node = helper.make_node(op, ["x"] * arity, ["y"])
        ends = ([helper.make_tensor_value_info(name, kind, [None, None])] for name in "xy")
        graph = helper.make_graph([node], "g", *ends)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        (y,) = serve(model).run(None, {"x": x})
        assert y.dtype == dtype
        assert_allclose(
            y, function(*[x] * arity), 2e-3 if dtype == "float16" else 1e-14, err_msg=op
        )


def test_float64_survives_the_optimiser(serve, parse):
    model = parse("""g (double[3,3] x) => (double[3,3] y, double[3,3] z) {
        t = Transpose(x) y = MatMul(t, x)
        s = Sigmoid(x) z = Mul(x, s)}""")
    x = normal(3, 3)
    assert_allclose(serve(model).run(None, {"x": x}), [x.T @ x, x / (1 + np.exp(-x))], 1e-12)


def test_integers_divide_by_zero_as_in_cofactor(serve, parse):
    session = serve(parse("g (int64[2] a, int64[2] b) => (int64[2] y) {y = Div(a, b)}"))
    assert session.run(None, {"a": [6, 6], "b": [3, 0]})[0].tolist() == [2, 0]


def test_outputs_of_several_types_whose_shapes_depend_on_data(serve, parse):
    model = parse("""g (double[b,2,2] a) => (double[?,2,2] y, int32[b] info) <int32 zero = {0}> {
        inverse, info = cofactor.linalg.Inverse(a)
        good = Equal(info, zero)
        y = Compress <axis = 0> (inverse, good)}""")
    session, a = serve(model), regular(4, 2, 2)
    for bad in range(5):
        a[:bad] = 0
        y, info = session.run(None, {"a": a})
        assert_allclose(y, np.linalg.inv(a[bad:]), strict=True)
        assert info.tolist() == [1] * bad + [0] * (4 - bad)


def test_defaults_and_state(serve, parse):
    model = parse("""g (double[2,2] a, double[2,2] total = {1, 0, 0, 1}) => (double[2,2] next) {
        next = cofactor.linalg.Solve(a, total)}""")
    helper.set_model_props(model, {"cofactor.state.total": "next"})
    session, a = serve(model), regular(2, 2)
    assert session.get_modelmeta().custom_metadata_map == {"cofactor.state.total": "next"}
    for _ in range(2):
        (first,) = session.run(None, {"a": a})
        assert_allclose(first, np.linalg.inv(a))
    assert_allclose(session.run(None, {"a": a, "total": first})[0], first @ first)


def test_a_part_without_inputs_draws_anew(serve, parse):
    model = parse("""g () => (float[1000,1,1] y) {
        a = RandomUniform <shape = [1000, 1, 1], low = 1.0, high = 2.0> ()
        y = cofactor.linalg.Inverse(a)}""")
    assert operators(model) == ["Model"]
    session = serve(model)
    first, second = (session.run(None, {})[0] for _ in range(2))
    assert np.mean(first == second) < 0.01
    assert_allclose([first.mean(), second.mean()], np.log(2), atol=0.03)


def test_what_only_a_gradient_needs_is_left_out(parse):
    model = parse("""g (float[2,2] x, float[2,2] g) => (float[2,2] y) {
        fixed = cofactor.linalg.StopGradient(x)
        negative = Neg(fixed)
        dx = cofactor.linalg.MatrixExp(g)
        y = cofactor.linalg.CustomGradient(negative, g, x, dx)}""")
    assert operators(model) == ["Neg"]


def test_runs_at_once(serve, parse):
    session = serve(parse(INVERSE))
    stacks = [regular(500 * (1 + i % 7), 2 + i % 3, 2 + i % 3) for i in range(100)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda a: session.run(None, {"a": a})[0], stacks))
    for a, y in zip(stacks, results, strict=True):
        assert_allclose(y, np.linalg.inv(a), 1e-6, 1e-9)


def test_a_server_needs_only_the_library_and_keeps_to_its_threads(cofactor, inverse, python, load):
    cofactor("for-onnxruntime", inverse, "-o", "served.onnx")
    script = f"""if True:
        import gc, os, sys
        import numpy, onnxruntime  # NumPy first, which loads the libstdc++ of this build
        a = numpy.tile(numpy.float32([[4, 2], [2, 2]]), (200_000, 1, 1))
        for threads in 1, 2, 2:  # each time, ONNX Runtime closes the library afterwards
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.register_custom_ops_library({str(onnxruntime_library())!r})
            session = onnxruntime.InferenceSession("served.onnx", options)
            before = len(os.listdir("/proc/self/task"))
            assert session.run(None, {{"a": a}})[0][-1].tolist() == [[0.5, -0.5], [-0.5, 1]]
            assert len(os.listdir("/proc/self/task")) - before < threads
            del session, options
            gc.collect()
        print("cofactor" in sys.modules)"""
    assert python("-c", script) == "False\n"


def test_the_package_needs_no_framework_for_it(inverse, python):
    script = f"""if True:
        import sys, cofactor
        cofactor.for_onnxruntime({inverse!r}).save("served.onnx")
        print(sorted({{"onnx", "onnxruntime", "torch"}} & set(sys.modules)))"""
    assert python("-c", script) == "[]\n"
    assert Path("served.onnx").read_bytes() == for_onnxruntime(inverse).to_bytes()
    with pytest.raises(NotImplementedError, match="for ONNX Runtime, so load its original"):
        Model("served.onnx")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: setattr(g.node[0].attribute[0], "s", b"junk"), "not an ONNX model"),
        (lambda g: g.node[0].attribute.pop(), "model"),
        (lambda g: g.node[0].input.append("a"), "has 1 inputs and 1 outputs, not 2 and 1"),
        (
            lambda g: [
                setattr(v.type.tensor_type, "elem_type", 1) for v in [*g.value_info, *g.output]
            ],
            "declared as float32, but is float64",
        ),
    ],
)
def test_a_damaged_file_is_an_error(load, parse, damage, message):
    model = wrapped(parse(INVERSE))
    damage(model.graph)
    with pytest.raises(Exception, match=message):
        load(model.SerializeToString()).run(None, {"a": regular(9, 3, 3)})
