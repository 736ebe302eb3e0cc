"""Up to a limit things work, and past it comes a refusal, within caps on memory, time and stack."""

import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper

NEGATE = "g (float[] x) => (y) {y = Neg(x)}"


@pytest.fixture
def capped(request, monkeypatch):
    """Options for a run of the command. A sanitizer needs far more of everything."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each of its threads reserves address space
    caps = {resource.RLIMIT_AS: 4 << 30, resource.RLIMIT_CPU: 60, resource.RLIMIT_STACK: 2 << 20}

    def apply():
        for kind, cap in caps.items():
            resource.setrlimit(kind, (cap, cap))

    return {} if request.config.getoption("--sanitized") else {"preexec_fn": apply}


def test_rank(cofactor, refused, model, capped):
    path = model(NEGATE)
    nested = [rank * "[" + "2" + rank * "]" for rank in (64, 65)]
    assert "-2" in cofactor("run", path, "-i", nested[0], **capped).stdout
    refused("run", path, "-i", nested[1], says="nested more than 64 deep", **capped)
    declared = model(f"g (float[{','.join(65 * '1')}] x) => (y) {{y = Neg(x)}}")
    refused("run", declared, says='input "x": the rank is 65, and the limit is 64', **capped)
    grown = model(
        "g (float[1,1,1,1,1,1,1,1,1] x0, int64[1,1,1,1,1,1,1,1,1] i) => (x9) {"
        + " ".join(f"x{k + 1} = Gather(x{k}, i)" for k in range(9))
        + "}"
    )
    refused("run", grown, says='Gather "x7": the rank is 65', **capped)


def nested_branches(depth):
    opening = "y = If(c) <else_branch = e () => (z) {z = Identity(x)}, then_branch = t () => (y) {"
    return f"g (bool c, float x) => (y) {{ {depth * opening} y = Neg(x) {depth * '}>'} }}"


def length_delimited(field, payload):
    size, encoded = len(payload), bytearray([field << 3 | 2])
    while size >= 128:
        size, low = divmod(size, 128)
        encoded.append(low | 128)
    return bytes(encoded) + bytes([size]) + payload


def test_nested_subgraphs(cofactor, refused, model, capped):
    inputs = "-i", "c=true", "-i", "x=3"
    cofactor("grad", model(nested_branches(100)), "-o", "gradient.onnx", **capped)
    result = cofactor("run", "gradient.onnx", *inputs, "-i", "y_grad=1", **capped)
    assert result.stdout == "y: float32[]\n-3\nx_grad: float32[]\n-1\n"
    for depth in (101, 100_000):
        refused("run", model(nested_branches(depth)), says="nested more than 100 deep", **capped)

    graph = b""
    for _ in range(5000):  # its node, that one's attribute, and that one's graph
        graph = length_delimited(1, length_delimited(5, length_delimited(6, graph)))
    Path("deep.onnx").write_bytes(b"\x08\x0a" + length_delimited(7, graph))
    refused("run", "deep.onnx", says="nested more than 100 deep", **capped)


def calls(depth, body, last="y = Neg(x)"):
    header = '<domain: "f", opset_import: ["": 20, "f": 1]>'
    bodies = [body.replace("next", f"f.f{k + 1}") for k in range(depth - 1)] + [last]
    functions = [f"{header} f{k} (x) => (y) {{{text}}}" for k, text in enumerate(bodies)]
    return "\n".join(["g (float x) => (y) {y = f.f0(x)}", *functions])


def test_functions(cofactor, refused, model, capped):
    result = cofactor("run", model(calls(100, "y = next(x)")), "-i", "3", **capped)
    assert result.stdout == "y: float32[]\n-3\n"
    refused("run", model(calls(101, "y = next(x)")), says="nested more than 100 deep", **capped)
    twice = "t = next(x) y = next(t)"
    refused("run", model(calls(60, twice)), says="limit of 1000000 nodes", **capped)
    heavy = f"y = Constant <value = double[100000] {{{','.join(100_000 * '1')}}}> ()"
    refused("run", model(calls(15, twice, heavy)), says="1073741824 bytes", **capped)


def test_values_after_expansion(refused, model, capped):
    """Each loop is read twice, since what it carries changes its shape."""
    opening = """one = Constant <value = float[1] {1}> ()
        y = Loop(n, "", one) <body = b (int64 i, bool c, v) => (c, w) {"""
    closing = "w = Concat <axis=0> (v, y) }>"
    graph = f"g (int64 n) => (y) {{ {40 * opening} y = Neg(v) {40 * closing} }}"
    refused("run", model(graph), says="past the limit of 4000000 values", **capped)


def test_the_header_of_a_npy_file(refused, model, capped):
    with open("x.npy", "wb") as file:
        file.write(b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**32 - 1))
        file.truncate(5 << 30)  # which takes no room on the disk
    refused("run", model(NEGATE), "-i", "x.npy", says="the limit is 65536", **capped)
    Path("x.npy").rename("x.onnx")
    refused("run", "x.onnx", says="at most 2 GiB", **capped)


def test_decompressed_size(cofactor, refused, model, capped):
    path = model("g (float[n] x) => (y) {y = ReduceMax(x)}")
    np.savez_compressed("x.npz", x=np.zeros(25_000_000, np.float32))
    cofactor("run", path, "-i", "x.npz", "--memory-limit", "101MB", **capped)
    says = (
        'member "x": out of memory: cannot allocate 100000000 bytes on cpu: the limit is 99000000'
    )
    refused("run", path, "-i", "x.npz", "--memory-limit", "99MB", says=says, status=1, **capped)
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(10**8))
    refused("run", path, "-i", "x.npz", "--memory-limit", 1000, says="not a .npy file", **capped)


def test_memory(cofactor, refused, model, device):
    path = model("g (int64[1] n) => (y) {x = ConstantOfShape(n) y = Exp(x)}")
    flags = path, "--device", device, "-o", "y.npy"
    refused("run", *flags, "-i", f"[{10**13}]", says="out of memory", status=1)
    limited = *flags, "--memory-limit", "1MiB"
    refused("run", *limited, "-i", "[1000000]", says="the limit is 1048576", status=1)
    cofactor("run", *limited, "-i", "[1000]")
    assert np.load("y.npy").tolist() == [1] * 1000
    for wrong in ("0", "-5", "much"):
        refused("run", *flags, "--memory-limit", wrong, says="--memory-limit")


def test_a_loop_that_stacks_without_end(refused, model, capped):
    path = model("""g (bool go, float[1000] x) => (y) {
        y = Loop("", go) <body = b (int64 i, bool c) => (c, z) {z = Neg(x)}>}""")
    np.save("x.npy", np.ones(1000, np.float32))
    flags = "-i", "go=true", "-i", "x=x.npy", "--memory-limit", "50MB"
    refused("run", path, *flags, says="the limit is 50000000", status=1, **capped)


def test_a_chain_of_100_000_nodes(cofactor, capped):
    kinds = [("Sin", 1), ("Add", 2), ("Mul", 2), ("Neg", 1)]
    nodes = [
        helper.make_node(op, [f"v{k}", "w"][:inputs], [f"v{k + 1}"])
        for k, (op, inputs) in enumerate(kinds * 25_000)
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [2]) for name in ("v0", "w")]
    graph = helper.make_graph(nodes[::-1], "g", inputs, [onnx.ValueInfoProto(name="v100000")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "chain.onnx")
    cofactor("grad", "chain.onnx", "-o", "gradient.onnx", **capped)
    given = "-i", "v0=[1,2]", "-i", "w=[0.5,0.9]", "-i", "v100000_grad=[1,1]"
    cofactor("run", "gradient.onnx", *given, "-o", "out.npz", **capped)

    v, w, by_w = np.array([1.0, 2]), np.array([0.5, 0.9]), 0
    for _ in range(25_000):
        v, by_w = -(np.sin(v) + w) * w, -(np.cos(v) * by_w + 1) * w - np.sin(v) - w
    assert_allclose(np.load("out.npz")["v100000"], v)
    assert_allclose(np.load("out.npz")["w_grad"], by_w)
