"""Bad input gets one message that names the cause, the right status, and no output file."""

import resource
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

GOOD = "[[[1,0],[0,1]]]"
WRITE = ["-o", "out.npz"]


@pytest.mark.parametrize(
    ("graph", "says"),
    [
        (
            "g (float[3,4] a) => (float[3,4] y) {y = cofactor.linalg.Inverse(a)}",
            'Inverse "y": A is not square: it has 3 rows and 4 columns (input: "a" float32[3,4])',
        ),
        (
            "g (int32[2,2] a) => (int32[2,2] y) {y = com.microsoft.Inverse(a)}",
            '"a" is int32[2,2], but',
        ),
        (
            "g (float a) => (float y) {b = Frob(a) c = com.Microsoft.Inverse(b) y = Frob(c)}",
            'Frob (node "b"), com.Microsoft::Inverse (node "c"; '
            "did you mean com.microsoft::Inverse?)",
        ),
        ("g (float[2] a) => (float[2] y) {y = cofactor.internal.SumToShape(a)}", "unsupported"),
        ("g (float[2] a) => (float[2] y) {y = Neg <fast=1> (a)}", '"fast" is not supported'),
        ("g (float[2] a) => (float[2] y) {y = Neg(b)}", 'nothing defines the value "b"'),
        ("g (float[2] a) => (float[2] y) {y = Neg(a) y = Abs(a)}", '"y" is defined twice'),
        ("g (float[2] a) => (float[2] y) {b = Neg(y) y = Neg(b)}", "is on a cycle"),
        ("g (float[2] a) => (double[2] y) {y = Neg(a)}", "declared as float64, but is float32"),
        ("g (string[2] a) => (string[2] y) {y = Identity(a)}", "type STRING is not supported"),
        ("g (float[2] a) => (float[2] y) {y = Neg(a)", "ParseError"),
    ],
)
def test_unusable_model(refused, model, graph, says):
    refused("run", model(graph), *WRITE, says=says)
    refused("grad", model(graph), "-o", "out.onnx", says=says)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"PK\x03\x04archive/data.pkl", "PyTorch checkpoint"),
        (b"just some words", "not an ONNX model"),
    ],
)
def test_not_a_model(refused, content, says):
    Path("model.onnx").write_bytes(content)
    refused("run", "model.onnx", *WRITE, says=says)


def test_an_empty_text_model(refused):
    Path("model.onnxtxt").touch()
    refused("run", "model.onnxtxt", *WRITE, says="the file is empty")


def test_missing_files(refused, inverse):
    refused("run", "nothing.onnx", *WRITE, says="cannot read nothing.onnx: No such file")
    refused("run", ".", *WRITE, says="Is a directory")
    refused("run", inverse, "-i", "nothing.npy", *WRITE, says="cannot read nothing.npy: No such")
    refused("run", inverse, "-i", "nothing.npz", *WRITE, says="nothing.npz: No such file")
    refused("run", inverse, "-i", GOOD, "-o", "nowhere/y.npy", says="cannot write nowhere/y.npy")


def test_files_that_are_cut_off_anywhere(refused, inverse):
    a = np.eye(2, dtype=np.float32)[None]
    whole_model = onnx.load(inverse, format="onnxtxt")
    del whole_model.opset_import[1:]
    onnx.save(whole_model, "model.onnx")
    np.save("a.npy", a)
    np.savez("a.npz", a=a)
    onnx.save_tensor(onnx.numpy_helper.from_array(a), "a.pb")
    for path in map(Path, ["model.onnx", "a.npy", "a.npz", "a.pb"]):
        whole = path.read_bytes()
        for size in range(len(whole) - 1, 6, -len(whole) // 12):
            path.write_bytes(whole[:size])
            files = [path, "-i", GOOD] if path.suffix == ".onnx" else [inverse, "-i", path]
            refused("run", *files, *WRITE, says="cut off")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], 'input "a" is missing: the model needs float32[batch,2,2]'),
        (["-i", "[[1,0],[0,1]]"], "is float32[2,2], but the model needs float32[batch,2,2]"),
        (["-i", "half.npy"], "is float16[1,2,2], but the model needs float32[batch,2,2]"),
        (["-i", "objects.npy"], "pickled"),
        (["-i", f"b={GOOD}"], 'no input "b"; its inputs are "a"'),
        (["-i", GOOD, "-i", f"a={GOOD}"], '"a" is given twice'),
        (["-i", "[[[1,0],[0]]]"], "at character 11 of the literal: it is ragged"),
        (["-i", "[[[1,0],1]]"], "at character 9 of the literal: it is ragged"),
        (["-i", "[[[1,0],[0,x]]]"], '"x" is not a value of float32'),
        (["-i", "[[[1,0],[0,1e39]]]"], "1e39 is out of the range of float32"),
        (["-i", "a.csv"], "nor a .npy"),
        (["-i", GOOD, "--device", "tpu"], 'unknown device "tpu"'),
        (["-i", GOOD, "--threads", "0"], "--threads"),
        (["-i", GOOD, "--fast"], "--fast"),
    ],
)
def test_unusable_input(refused, inverse, arguments, says):
    np.save("half.npy", np.ones((1, 2, 2), np.float16))
    np.save("objects.npy", np.array([{}]))
    refused("run", inverse, *arguments, *WRITE, says=says)


def test_cuda_without_a_gpu(refused, inverse, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    refused("run", inverse, "-i", GOOD, "--device", "cuda", *WRITE, says="CUDA is not available")


def test_an_older_file_survives_a_failed_run(refused, inverse, device):
    Path("out.npz").write_text("older")
    says = 'Inverse "y": matrix [0] is singular: U(2,2) is zero (1 of 1 matrices failed)'
    refused(
        "run", inverse, "-i", "[[[2,6],[1,3]]]", "--device", device, *WRITE, says=says, status=1
    )
    assert Path("out.npz").read_text() == "older"


@pytest.mark.parametrize("output", ["out.npy", "out.npz", "out"])
def test_a_full_disk_leaves_no_half_written_output(refused, inverse, output):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    np.save("a.npy", np.tile(np.eye(2, dtype=np.float32), (1000, 1, 1)))
    refused(
        "run",
        inverse,
        "-i",
        "a.npy",
        "-o",
        output,
        says="cannot write",
        status=1,
        preexec_fn=limit_file_size,
    )


@pytest.mark.parametrize("output", ["out.npy", "out.npz", "out/output_0.pb"])
def test_a_kill_while_writing_leaves_the_older_output(cofactor, inverse, output):
    def die_after_1000_bytes():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    np.save("a.npy", np.tile(np.eye(2, dtype=np.float32), (1000, 1, 1)))
    Path(output).parent.mkdir(exist_ok=True)
    Path(output).write_text("older")
    arguments = "run", inverse, "-i", "a.npy", "-o", Path(output).parts[0]
    cofactor(*arguments, status=-signal.SIGXFSZ, preexec_fn=die_after_1000_bytes)
    assert Path(output).read_text() == "older"
    cofactor(*arguments)
    assert Path(output).stat().st_size > 16_000


def test_gradient_requests_that_cannot_be_met(refused, model):
    path = model(
        "g (float[2,2] a, int64 n) => (float y, float z) {z, y = cofactor.linalg.Slogdet(a)}"
    )
    grad = ["grad", path, "-o", "out.onnx"]
    refused(*grad, "--wrt", "b", says='no value named "b"')
    refused(*grad, "--wrt", "n", says='"n" is int64[], which has no gradient')
    refused(*grad, "--of", "a", says='no output "a"')
    refused(*grad, "--suffix", "", says="choose another suffix")
    refused(*grad, "--strict", says='Slogdet (in Slogdet "z")')
    refused("gradcheck", path, "--dim", "batch=2", says="no input has a dimension of that name")
    refused("run", path, "-o", "out.npy", says="can hold only one")
