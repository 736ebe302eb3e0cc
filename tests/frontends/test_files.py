"""A file as users save it gives the same result as a clean one."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"


def save_model(nodes, inputs, weights=(), output="y", opset=20, path="model.onnx", **options):
    graph = helper.make_graph(nodes, "g", inputs, [onnx.ValueInfoProto(name=output)], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path, **options
    )
    return path


def identity_model(dtype, name="x", output="y"):
    declared = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
    return save_model([helper.make_node("Identity", [name], [output])], [declared], output=output)


@pytest.fixture
def result(cofactor):
    def run(*arguments):
        cofactor("run", *arguments, "-o", "result.npy")
        return np.load("result.npy")

    return run


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in DTYPES.split()], ids=str)
def test_every_type_in_every_encoding(result, dtype):
    x = (np.arange(-12, 12).reshape(2, 3, 4) * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)
    path = identity_model(dtype)
    np.save("plain.npy", x)
    np.save("fortran_big_endian.npy", np.asfortranarray(x.astype(dtype.newbyteorder(">"))))
    onnx.save_tensor(numpy_helper.from_array(x), "raw.pb")
    onnx.save_tensor(
        helper.make_tensor("", helper.np_dtype_to_tensor_dtype(dtype), x.shape, x.ravel()),
        "typed.pb",
    )
    for file in ("plain.npy", "fortran_big_endian.npy", "raw.pb", "typed.pb"):
        assert_array_equal(result(path, "-i", file), x, strict=True)


@pytest.mark.parametrize("shape", [(), (3,), (0, 2)])
def test_npy_versions_and_npz_kinds(result, shape):
    x = np.full(shape, 2.5)
    path = identity_model(x.dtype)
    with open("version3.npy", "wb") as file:
        np.lib.format.write_array(file, x, version=(3, 0))
    np.savez_compressed("compressed.npz", x=x)
    with (
        zipfile.ZipFile("zip64.npz", "w") as archive,
        archive.open("x.npy", "w", force_zip64=True) as member,
    ):
        np.lib.format.write_array(member, x, version=(2, 0))
    for file in ("version3.npy", "compressed.npz", "zip64.npz"):
        assert_array_equal(result(path, "-i", file), x, strict=True)


def test_an_npy_header_may_have_line_ends(result):
    header = b"{'descr': '<f8', 'shape': (2, 2), 'fortran_order': True\n}".ljust(117) + b"\n"
    Path("x.npy").write_bytes(b"\x93NUMPY\1\0\x76\0" + header + np.arange(4.0).tobytes())
    assert_array_equal(result(identity_model(np.dtype("f8")), "-i", "x.npy"), np.load("x.npy"))


def test_a_damaged_npz_is_refused(refused):
    np.savez("x.npz", x=np.frombuffer(b"ABCDEFGH"))
    Path("x.npz").write_bytes(Path("x.npz").read_bytes().replace(b"ABCD", b"ABCX"))
    refused("run", identity_model(np.dtype(float)), "-i", "x.npz", says="damaged")


def test_names_are_text_and_never_paths(cofactor):
    name, output = '../a=b: "ü"\\', "/出力/../y"
    path = identity_model(np.dtype(float), name, output)
    np.savez("in.npz", **{name: [1.0]})
    for given in ("in.npz", f"{name}=[1]"):
        cofactor("run", path, "-i", given, "-o", "out.npz")
        assert dict(np.load("out.npz")) == {output: [1.0]}
    assert '[label="../a=b: \\"ü\\"\\\\"]' in cofactor("inspect", path, "--dot").stdout


def test_text_with_a_byte_order_mark_and_crlf(result, inverse):
    text = Path(inverse).read_text().replace("{", "{\n# a comment\n")
    Path("MODEL.ONNXTXT").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_array_equal(result("MODEL.ONNXTXT", "-i", "[[[2,0],[0,4]]]"), [[[0.5, 0], [0, 0.25]]])


def test_unsorted_nodes_an_open_dimension_and_a_weight_that_is_an_input(result):
    nodes = [
        helper.make_node("Neg", ["product"], ["y"]),
        helper.make_node("Mul", ["x", "w"], ["product"]),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [-1]) for name in "xw"]
    path = save_model(nodes, inputs, [numpy_helper.from_array(np.array([2.0]), "w")])
    assert_array_equal(result(path, "-i", "[1,2]"), [-2, -4])
    assert_array_equal(result(path, "-i", "[1,2]", "-i", "w=[3]"), [-3, -6])


def test_old_opsets_are_upgraded_and_newer_ones_are_refused(refused, result, model):
    graph = """g (double[3] x) => (double[1] y) {
        part = Slice <starts=[1], ends=[3]> (x)
        padded = Pad <pads=[1,0], value=10.0> (part)
        row = Unsqueeze <axes=[0]> (padded)
        y = ReduceSum <axes=[1], keepdims=0> (row)
    }"""
    assert result(model(graph, '<ir_version: 3, opset_import: ["": 7]>'), "-i", "[1,2,3]") == [15]
    newer = model(
        "g (double x) => (double y) {y = Neg(x)}", '<ir_version: 10, opset_import: ["": 99]>'
    )
    refused("run", newer, "-i", "1", says="opset 99 is too new: the newest supported is 29")


def test_a_newer_ir_version_runs_with_a_warning(cofactor, model):
    path = model("g (double x) => (y) {y = Neg(x)}", '<ir_version: 99, opset_import: ["": 20]>')
    result = cofactor("run", path, "-i", "1")
    assert "warning: the model has IR version 99" in result.stderr
    assert result.stdout == "y: float64[]\n-1\n"


@pytest.mark.parametrize(("opset", "expected"), [(11, 0.25), (13, 0.5)])
def test_softmax_has_the_meaning_of_its_opset(result, opset, expected):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 2, 2])
    path = save_model([helper.make_node("Softmax", ["x"], ["y"], axis=1)], [x], opset=opset)
    assert_array_equal(result(path, "-i", "[[[0,0],[0,0]]]"), np.full((1, 2, 2), expected))


@pytest.mark.parametrize("size", [-1, "a + 1/2"])
def test_a_dimension_may_be_negative_or_a_formula(result, size):
    x = helper.make_tensor_value_info("x", TensorProto.DOUBLE, [size, 2])
    path = save_model([helper.make_node("Neg", ["x"], ["y"])], [x])
    assert_array_equal(result(path, "-i", "[[1., 4.], [2, -3e0]]"), [[-1, -4], [-2, 3]])
    assert_array_equal(result(path, "-i", "[[1, 4]]"), [[-1, -4]])


def test_names_are_escaped_in_json(cofactor):
    name = 'a "b"\\\n出力'
    x = helper.make_tensor_value_info("x", TensorProto.DOUBLE, [2])
    path = save_model([helper.make_node("Neg", ["x"], ["y"], name)], [x])
    cofactor("bench", path, "--profile", "trace.json")
    assert name in json.loads(Path("trace.json").read_text())["traceEvents"][-1]["name"]


def test_external_data(result, refused):
    Path("blobs").mkdir()
    Path("snapshot").mkdir()
    weights = [numpy_helper.from_array(np.arange(4.0) + i, name) for i, name in enumerate("vw")]
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    path = save_model(
        [helper.make_node("Mul", ["v", "w"], ["y"])], [], weights, path="blobs/model", **external
    )
    assert_array_equal(result(path), [0, 2, 6, 12])

    # As in a Hugging Face cache, both are links into one other folder.
    Path("blobs/weights").rename("blobs/0123")
    Path("snapshot/model.onnx").symlink_to("../blobs/model")
    Path("snapshot/weights").symlink_to("../blobs/0123")
    assert_array_equal(result("snapshot/model.onnx"), [0, 2, 6, 12])
    refused("run", path, says='external data "weights": there is no such file')

    Path("blobs/0123").write_bytes(bytes(40))
    refused("run", "snapshot/model.onnx", says="may be cut off")
    Path("outside").write_bytes(bytes(64))
    Path("blobs/weights").symlink_to("../outside")
    refused("run", path, says="outside the model's folder")
    for location in ("../outside", str(Path("outside").resolve())):
        moved = onnx.load(path, load_external_data=False)
        moved.graph.initializer[0].external_data[0].value = location
        Path(path).write_bytes(moved.SerializeToString())
        refused("run", path, says="outside the model's folder")


def test_microsofts_operators_and_the_default_of_check(cofactor, result, model):
    graph = """g (double[2,2] a, double[2,1] b) => (double[2,1] x) {
        x = com.microsoft.Solve <transposed=1, lower=1> (a, b)
    }"""
    assert_allclose(result(model(graph), "-i", "a=[[1,4],[2,3]]", "-i", "b=[[5],[10]]"), [[1], [2]])
    for node, status in [
        ("y = com.microsoft.Inverse(a)", 1),
        ("y = cofactor.linalg.Inverse <check=0> (a)", 0),
        ("y, info = cofactor.linalg.Inverse(a)", 0),
        ("y, info = cofactor.linalg.Inverse <check=1> (a)", 1),
    ]:
        cofactor(
            "run",
            model(f"g (double[1,1] a) => (double[1,1] y) {{{node}}}"),
            "-i",
            "[[0]]",
            status=status,
        )
