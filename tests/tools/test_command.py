"""Each subcommand, on input that is right."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

A = np.array([[[1, 4], [2, 3]], [[4, 2], [2, 5]]], np.float32)


def load_pb(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def test_run_prints_the_outputs(cofactor, inverse, device):
    result = cofactor("run", inverse, "-i", "[[[2., 0], [0, -4e0]]]", "--device", device)
    printed = result.stdout.replace("-0,", "0,").replace("-0]", "0]")
    assert printed == "y: float32[1,2,2]\n[[[0.5, 0],\n  [0, -0.25]]]\n"


def test_run_writes_npy_npz_and_pb(cofactor, inverse):
    np.save("a.npy", A)
    for output in ("y.npy", "y.npz", "folder"):
        assert cofactor("run", inverse, "-i", "a=a.npy", "-o", output).stdout == ""
    for y in (np.load("y.npy"), np.load("y.npz")["y"], load_pb("folder/output_0.pb")):
        assert y.dtype == np.float32
        assert_allclose(y, np.linalg.inv(A), rtol=1e-6)


def test_writing_into_a_folder_keeps_its_other_files(cofactor, inverse):
    Path("data").mkdir()
    onnx.save_tensor(numpy_helper.from_array(A), "data/input_0.pb")
    cofactor("run", inverse, "-i", "data/input_0.pb", "-o", "data/")
    assert sorted(path.name for path in Path("data").iterdir()) == ["input_0.pb", "output_0.pb"]


def test_a_replaced_file_keeps_its_mode(cofactor, inverse):
    for name, command in [("y.npy", ["run", "-i", "[[[1,0],[0,1]]]"]), ("g.onnx", ["grad"])]:
        Path(name).touch(0o600)
        cofactor(command[0], inverse, *command[1:], "-o", name)
        assert Path(name).stat().st_size > 0
        assert Path(name).stat().st_mode & 0o777 == 0o600


def test_an_unknown_extension_is_refused_unless_it_is_a_folder(cofactor, refused, inverse):
    run = ["run", inverse, "-i", "[[[1,0],[0,1]]]", "-o"]
    refused(*run, "out.csv", says="the formats are .npz and .npy")
    cofactor(*run, "v1.2/")
    cofactor(*run, "v1.2")
    assert Path("v1.2/output_0.pb").exists()


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_wider_data_is_converted_with_a_notice(cofactor, inverse, dtype):
    np.savez("in.npz", a=A.astype(dtype))
    result = cofactor("run", inverse, "-i", "in.npz", "-o", "y.npy")
    assert f'"a" is converted from {np.dtype(dtype)} to float32' in result.stderr
    assert_allclose(np.load("y.npy"), np.linalg.inv(A), rtol=1e-6)


def test_literals_keep_large_integers_and_booleans(cofactor, model):
    path = model("g (int64 n, bool[2] b) => (int64 m, bool[2] c) {m = Neg(n) c = Not(b)}")
    result = cofactor("run", path, "-i", "n=-9007199254740993", "-i", "b=[true,0]")
    assert result.stdout == "m: int64[]\n9007199254740993\nc: bool[2]\n[false, true]\n"


def test_failure_flags(cofactor, inverse, device):
    flags = ["--device", device, "--threads", 1]
    singular = cofactor("run", inverse, "-i", "[[[2,6],[1,3]]]", "--on-failure", "nan", *flags)
    assert singular.stdout.count("nan") == 4
    nearly = cofactor("run", inverse, "-i", "[[[1,0],[0,1e-9]]]", "--check-condition", *flags)
    assert 'warning: Inverse "y": matrix [0] is ill-conditioned' in nearly.stderr


def test_grad_writes_a_model_that_can_be_differentiated_again(cofactor, inverse, device):
    cofactor("grad", inverse, "-o", "first.onnx")
    cofactor(
        "grad", "first.onnx", "-o", "second.onnx", "--of", "a_grad", "--wrt", "a", "--suffix", "2"
    )
    second = onnx.load("second.onnx")
    onnx.checker.check_model(second)
    assert [value.name for value in second.graph.input] == ["a", "y_grad", "a_grad2"]
    assert [value.name for value in second.graph.output] == ["y", "a_grad", "a2"]
    np.savez("in.npz", a=[2 * np.eye(2)], y_grad=[np.eye(2)], a_grad2=[np.eye(2)])
    cofactor("run", "second.onnx", "-i", "in.npz", "-o", "out.npz", "--device", device)
    assert_allclose(np.load("out.npz")["a_grad"], [-np.eye(2) / 4])
    assert_allclose(np.load("out.npz")["a2"], [np.eye(2) / 4])


def test_strict_gradients_run_in_onnxs_own_evaluator(cofactor, model):
    path = model("g (double[m,3] x, double[n,3] w) => (double[?,3] y) {y = Mul(x, w)}")
    cofactor("grad", path, "-o", "gradient.onnx", "--strict")
    onnx.checker.check_model("gradient.onnx", full_check=True)
    x, w, g = np.arange(6.0).reshape(2, 3), np.array([[1.0, 2, 3]]), np.ones((2, 3))
    _, dx, dw = ReferenceEvaluator("gradient.onnx").run(None, {"x": x, "w": w, "y_grad": g})
    assert_allclose(dx, g * w)
    assert_allclose(dw, x.sum(0, keepdims=True))


def test_strict_writes_microsofts_inverse(cofactor, inverse):
    cofactor("grad", inverse, "-o", "gradient.onnx", "--strict")
    nodes = onnx.load("gradient.onnx").graph.node
    assert {(node.domain, node.op_type) for node in nodes if node.domain} == {
        ("com.microsoft", "Inverse")
    }


def test_gradcheck_invents_its_inputs(cofactor, inverse, device):
    result = cofactor("gradcheck", inverse, "--dim", "batch=3", "--order", 2, "--device", device)
    assert result.stdout.startswith("passed: 38 derivatives compared\nworst: ")


def test_gradcheck_fails_where_the_rule_is_not_the_derivative(cofactor, model):
    # |x| = √(x²) has no slope at 0 by the chain rule, and 0 by central differences.
    path = model("g (double[1] x) => (double[1] y) {square = Mul(x, x) y = Sqrt(square)}")
    assert cofactor("gradcheck", path, "-i", "[0]", status=1).stdout.startswith("FAILED")


def test_bench_reports_json(cofactor, inverse, device):
    report = json.loads(
        cofactor("bench", inverse, "--dim", "batch=100", "--json", "--device", device).stdout
    )
    times = ["median_ms", "min_ms", "p99_ms", "max_ms"]
    assert list(report) == [*times, "runs", "first_run_ms", "peak_bytes"]
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"] <= report["max_ms"]
    assert report["runs"] >= 5
    assert report["peak_bytes"] >= 2 * 100 * 16


def test_bench_profiles_each_step(cofactor, tmp_path, device):
    name = 'a "quoted" \\ näme'
    nodes = [
        onnx.helper.make_node("Inverse", ["a"], ["b"], name=name, domain="cofactor.linalg"),
        onnx.helper.make_node("Exp", ["b"], ["y"], name="second"),
    ]
    a, y = (onnx.helper.make_tensor_value_info(v, onnx.TensorProto.FLOAT, [50, 3, 3]) for v in "ay")
    opsets = [onnx.helper.make_opsetid("", 20), onnx.helper.make_opsetid("cofactor.linalg", 1)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "g", [a], [y]), opset_imports=opsets
    )
    onnx.save(model, tmp_path / "m.onnx")
    trace = tmp_path / "trace.json"
    flags = ["bench", tmp_path / "m.onnx", "--profile", trace, "--device", device]

    table = cofactor(*flags, "--no-fusion").stdout.split("\n\n")[1].splitlines()[1:]
    assert sum(float(line.split()[1].rstrip("%")) for line in table) == pytest.approx(100, abs=0.2)
    events = json.loads(trace.read_text())["traceEvents"]
    runs = [event for event in events if event["name"] == "run"]
    steps = [event for event in events if event["name"] != "run"]
    assert (len(table), len(runs), len(steps)) == (2, 5, 10)
    for run, first, second in zip(runs, steps[::2], steps[1::2], strict=True):
        assert name in first["name"]
        assert second["name"] == 'Exp "second": float32[50,3,3]'
        assert run["ts"] <= first["ts"] < second["ts"] < run["ts"] + run["dur"]

    assert "median_ms" in json.loads(cofactor(*flags, "--json").stdout)
    assert "2 fused nodes" in trace.read_text()


def test_inspect(cofactor, inverse):
    assert cofactor("inspect", inverse).stdout == (
        "inputs\n  a: float32[batch,2,2]\noutputs\n  y: float32[batch,2,2]\n"
        "operators (1 nodes)\n  Inverse: 1\nplacement\n  every node: cpu\n"
    )


def test_inspect_shows_nodes_that_leave_the_gpu(cofactor, model, device):
    path = model("g (int8[2] x) => (float[2] y) {n = Neg(x) y = Cast <to=1> (n)}")
    placement = cofactor("inspect", path, "--device", device).stdout.partition("placement\n")[2]
    on_gpu = '  Neg "n": cpu, with copies\n  the rest: cuda:0\n'
    assert placement == (on_gpu if device == "cuda" else "  every node: cpu\n")


@pytest.mark.parametrize(("error", "status"), [("", 0), ("output_0", 1), ("grad_input_0", 1)])
def test_test_compares_outputs_and_gradients(cofactor, inverse, error, status):
    data = Path("case/test_data_set_0")
    data.mkdir(parents=True)
    onnx.save(onnx.load(inverse, format="onnxtxt"), "case/model.onnx")
    Path("case/data.json").write_text('{"rtol": 1e-5, "grad_rtol": 1e-5}')
    y = np.linalg.inv(A)
    files = {"input_0": A, "output_0": y, "grad_output_0": A, "grad_input_0": -y.mT @ A @ y.mT}
    for name, values in files.items():
        wrong = np.float32(1.0002 if name == error else 1)
        onnx.save_tensor(numpy_helper.from_array(values * wrong), data / f"{name}.pb")
    assert cofactor("test", "case", status=status).stdout.endswith(
        f"{1 - status} passed, {status} failed\n"
    )


ROTATE = Path(__file__).parents[2] / "examples/rotate.onnxtxt"


def test_the_plan_and_the_program_in_the_manual_are_those_that_inspect_prints(cofactor):
    manual = (ROTATE.parents[1] / "docs/architecture.md").read_text()
    plan, program = manual.split("```\n")[3:6:2]
    assert cofactor("inspect", "--plan", ROTATE, "--dim", "batch=8192").stdout == plan
    assert 'fused nodes from Skew "cross"' in plan
    listing = cofactor("inspect", ROTATE, "--plan=ir", "--dim", "batch=256").stdout
    assert listing.replace("    | ", "").endswith(program)


def test_a_plan_shows_the_bodies_of_loops_and_why_the_host_runs_one(cofactor, model, device):
    def plan(last):
        path = model(f"""g (float[5,6400,2,2] a, float[6400,2] s) => (float[6400,2] y) {{
            [steps] y = Scan<num_scan_inputs=1,
                             body=b (float[6400,2] sum, float[6400,2,2] x) => (next) {{
                p = MatMul(x, x)
                q = Add(p, x)
                [spectrum] w = cofactor.linalg.Eigh(q)
                [weights] v = {last}(w)
                next = Add(sum, v)
            }}>(s, a) }}""")
        return cofactor("inspect", path, "--plan", "--device", device).stdout

    assert re.match(r'(?s)stage 1 of 1\n  1 fused node from Scan.*  Eigh "spectrum"\n', plan("Exp"))
    by_the_host = plan("Softmax<axis=0>")
    assert re.search('run by the host: Scan "steps" has a body in which .* "weights"', by_the_host)
    assert by_the_host.count('(Scan "steps"), body, stage 1 of 1') == 1


def test_a_profile_names_the_nodes_of_a_fused_step(cofactor):
    table = cofactor("bench", ROTATE, "--dim", "batch=256", "--profile", "trace.json").stdout
    assert '  MatMul "move"\n' in table
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert any('MatMul "move"' in event.get("args", {}).get("nodes", []) for event in events)


def test_skew_gives_the_matrix_of_the_cross_product(evaluate):
    angle, point = np.random.default_rng(0).normal(size=(2, 9, 3)).astype("f")
    turned = evaluate(ROTATE, {"angle": angle, "point": point[..., None]})["turned"]
    np.testing.assert_allclose(turned[..., 0], point + np.cross(angle, point), atol=1e-6)
