"""`cofactor compile` and Model.to_c, as their users meet them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from in_c import InC
from node_tests import is_in_scope
from numpy.testing import assert_allclose, assert_array_equal

import cofactor as package

ROOT = Path(__file__).parents[3]
CASES = Path(os.environ.get("COFACTOR_MODEL_CASES", "none"))


@pytest.fixture
def to_c(tmp_path):
    def write(model, *flags, compiler="gcc", **options):
        package.Model(model).to_c(tmp_path / "model.c", **options)
        return InC(tmp_path / "model.c", compiler, *flags)

    return write


def data_of(folder, kind):
    files = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda f: (len(f.name), f))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def fixing(model, inputs):
    """The options that fix these inputs' sizes and their int64, and the inputs that are left."""
    pairs = list(zip([x for x in model.inputs if not x.has_default], inputs, strict=True))
    dims = {d: n for x, a in pairs for d, n in zip(x.shape, a.shape, strict=True) if type(d) is str}
    constants = {x.name: a for x, a in pairs if a.dtype == np.int64}
    return {"dims": dims, "constants": constants}, [a for x, a in pairs if x.name not in constants]


def assert_near(found, expected, tolerance):
    for a, b in zip(found, expected, strict=True):
        scale = np.abs(b[np.isfinite(b)]).max(initial=0) if b.dtype.kind in "fc" else 0
        assert_allclose(a, b, tolerance, tolerance * scale, strict=True)


@pytest.mark.parametrize("folder", sorted(CASES.glob("*")), ids=lambda folder: folder.name)
def test_a_shared_model_gives_pytorchs_outputs(folder, to_c):
    model = package.Model(folder / "model.onnx")
    options, inputs = fixing(model, data_of(folder, "input"))
    compiled = to_c(model, "-O2", "-Wstack-usage=12000", **options)
    assert_near(compiled.run(*inputs), data_of(folder, "output"), 2e-4)
    if all(x.dtype == np.float32 for x in inputs):
        assert "double" not in Path(compiled.library._name).with_name("model.c").read_text()


def test_a_sample_of_onnxs_node_tests(node_tests, to_c):
    """COFACTOR_ALL_NODE_TESTS takes them all."""
    passed, stride = 0, 1 if "COFACTOR_ALL_NODE_TESTS" in os.environ else 15
    folders = [folder for folder in node_tests[::stride] if is_in_scope(folder)]
    for folder in folders:
        model = package.Model(folder / "model.onnx")
        options, inputs = fixing(model, data_of(folder, "input"))
        try:
            compiled = to_c(model, compiler="clang", **options)
        except NotImplementedError as error:
            if re.search("export the model in float32|C needs all sizes", str(error)):
                continue
            raise
        if "model_seed" in compiled.header:  # the expected numbers are NumPy's
            continue
        for found, expected in zip(compiled.run(*inputs), data_of(folder, "output"), strict=True):
            assert_allclose(found, expected, 1e-3, 1e-6, err_msg=folder.name, strict=True)
        passed += 1
    assert passed > 0.75 * len(folders)


def test_state_is_updated_in_place_and_a_failure_leaves_it(torch, to_c):
    class Information(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.eye(2))

        def forward(self, h):
            self.total = self.total + h
            return torch.linalg.inv(self.total)

    exported = package.torch.export(Information(), (torch.eye(2),)).model_proto
    compiled = to_c(exported)
    table = re.search(r"extern const float (\w+)\[4\]", compiled.header)[1]
    total = np.ctypeslib.as_array(
        (4 * np.ctypeslib.ctypes.c_float).in_dll(compiled.library, table)
    ).copy()
    h, y = np.float32([1, 0, 0, 3]), np.zeros(4, np.float32)
    assert compiled.call(h, total, y, total) == 0
    assert_array_equal([total, y], [[2, 0, 0, 4], [0.5, 0, 0, 0.25]])
    code = compiled.call(-total, total, y, total)
    assert re.search(rf" {code}: Inverse .*singular", compiled.header)
    assert_array_equal([total, y], [[2, 0, 0, 4], [0.5, 0, 0, 0.25]])


def test_outputs_that_are_inputs_may_change_places(parse, to_c):
    compiled = to_c(
        parse(
            "g (int8[2] a, bool[2] b) => (bool[2] c, int8[2] d) {c = Identity(b) d = Identity(a)}"
        )
    )
    a, b = np.int8([5, -6]), np.uint8([0, 7])
    assert compiled.call(a, b, a, b) == 0
    assert_array_equal([a, b.view(np.int8)], [[0, 1], [5, -6]])


@pytest.mark.parametrize(("kind", "number"), [("float", 1), ("double", 11)])
def test_it_draws_what_a_session_with_its_seed_draws(parse, to_c, kind, number):
    model = parse(f"""g ({kind}[300] x) => ({kind}[300] u, {kind}[300] walk) {{
        u = RandomUniform<shape = [300], dtype = {number}>()
        three = Constant<value_int = 3>()
        walk = Loop(three, , x) <body =
            b (int64 i, bool c, {kind}[300] s) => (bool d, {kind}[300] t) {{
            d = Identity(c) n = RandomNormalLike(s) t = Add(s, n) }}> }}""")
    compiled, session = to_c(model), package.Session(model, seed=2**63 + 5)
    generator, (u, walk, _) = compiled.seed(2**63 + 5), compiled.empty_outputs()
    x = np.zeros_like(u)
    for _ in range(3):
        assert compiled.call(x, generator, u, walk, generator) == 0
        expected = session.run(None, {"x": x})
        assert_array_equal(u, expected[0])
        assert_allclose(walk, expected[1], atol=1e-5)
    assert ("double" in Path(compiled.library._name).with_name("model.c").read_text()) == (
        kind == "double"
    )


def test_names_stay_text(cofactor, tmp_path):
    names = [
        "*/ #error",
        "/*",
        "??/",
        "a\\",
        "line\nbreak",
        "\u202e",
        "θ",
        "φ",
        "class",
        "memory",
        "INT8_MAX",
        "add_f64",
        "@T $0",
    ]
    vector = lambda name: onnx.helper.make_tensor_value_info(name, 11, [1, 1])  # noqa: E731
    nodes = [
        onnx.helper.make_node("Inverse", [n], [n + "!"], name=n, domain="cofactor.linalg")
        for n in names
    ]
    graph = onnx.helper.make_graph(
        nodes, names[0], map(vector, names), [vector(n + "!") for n in names]
    )
    opsets = [onnx.helper.make_opsetid(*pair) for pair in [("", 20), ("cofactor.linalg", 1)]]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), "m.onnx")
    for flags in [], ["--no-fusion"]:
        cofactor("compile", "m.onnx", "-o", "f.c", *flags)
        values = 1.0 + np.arange(len(names)).reshape(-1, 1, 1)
        assert_allclose(InC(tmp_path / "f.c", "clang" if flags else "gcc").run(*values), 1 / values)
    subprocess.run(
        ["g++", "-Wall", "-Werror", "-fsyntax-only", "-include", "cmath", "-xc++", "f.h"],
        check=True,
    )


def test_the_command_fixes_sizes_and_inputs(cofactor, model, tmp_path):
    path = model("g (float[n] x, int64[1] k) => (float[?] y, int64[?] at) {y, at = TopK(x, k)}")
    cofactor("compile", path, "-o", "top 2.c", "--dim", "n=4", "-i", "k=[2]")
    for suffix in "ch":
        Path(f"top 2.{suffix}").rename(f"top_2.{suffix}")
    assert_array_equal(InC(tmp_path / "top_2.c").run(np.float32([3, 9, 1, 5])), [[9, 5], [1, 3]])


@pytest.mark.parametrize(
    ("graph", "flags", "says"),
    [
        ("g (float[n] x) => (float[n] y) {y = Neg(x)}", [], "give --dim n=N"),
        (
            "g (float[n] x) => (float[n] y) {y = Neg(x)}",
            ["--dim", "m=1"],
            'no input has a dimension "m"',
        ),
        (
            "g (float[n] x) => (float[n] y) {y = Neg(x)}",
            ["--dim", "n=1", "-i", "x=[1,2]"],
            "but n = 1",
        ),
        ("g (float[?] x) => (float[?] y) {y = Neg(x)}", [], "give --dim x.0=N"),
        (
            "g (float[2,2] x, int32 k) => (float[2,2] y) {y = CumSum(x, k)}",
            [],
            "its input axis depends on data",
        ),
        ("g (float[] x) => (float[] y) {y = Neg(x)}", [], "declare them in the model"),
        ("g (float[2] x) => (float[2] y) {y = Neg(x)}", ["--name", "exp"], "--name"),
        ("g (float[2] x) => (float[2] y) {y = Neg(x)}", ["--name", "a-b"], "--name"),
        ("g (float16[2] x) => (float16[2] y) {y = Neg(x)}", [], "export the model in float32"),
        (
            "g (float[2] x) => (int64[1,?] y) {y = NonZero(x)}",
            [],
            'NonZero "y": the shape of its output depends on data',
        ),
        (
            "g (float[2,2] a) => (float[2] y) {w = cofactor.linalg.Eig(a) y = Abs(w)}",
            [],
            'Eig "w": it cannot be written in C',
        ),
    ],
)
def test_what_cannot_be_written_leaves_no_file(refused, model, graph, flags, says):
    refused("compile", model(graph), "-o", "f.c", *flags, says=says)


def test_a_dimension_without_a_name(parse, to_c):
    compiled = to_c(parse("g (float[2,?] x) => (float[2,?] y) {y = Neg(x)}"), dims={"x.1": 3})
    assert_near(compiled.run(np.ones((2, 3), "f")), [-np.ones((2, 3), "f")], 0)


def test_a_path_that_cannot_take_both_files_gets_neither(refused, inverse):
    refused("compile", inverse, "--dim", "batch=1", "-o", "f.h", says="must end in .c")
    Path("f.h").mkdir()
    refused("compile", inverse, "--dim", "batch=1", "-o", "f.c", says="f.h: it is a folder")


@pytest.fixture
def emulate(without_download, tmp_path, monkeypatch):
    if not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")):
        without_download("examples/cortex_m7/emulate lacks its compiler or its emulator")
    monkeypatch.chdir(tmp_path)
    script = ROOT / "examples/cortex_m7/emulate"
    return lambda *words: subprocess.check_output([script, *words], text=True, timeout=200)


def test_the_tutorials_filter_on_a_cortex_m7(emulate, python, torch, downloaded):
    downloaded("matplotlib")
    expected = python(ROOT / "examples/cortex_m7/write_filter.py")
    found = emulate(ROOT / "examples/cortex_m7/main.c", "filter.c")
    assert_allclose(*(np.float64(line.split()[1:]) for line in (found, expected)), atol=2e-9)
    assert len(found.split()) == 5


# It reports how much of a painted stack the step has overwritten.
STEPS = """#include <stdio.h>
#include "step.h"
static double workspace[STEP_WORKSPACE_BYTES / 8], v[16 + 225 + 6 + 3];
int main(void) {
  FILE *file = fopen("numbers", "r+b");
  volatile char *top, *deepest;
  __asm__("mov %0, sp" : "=r"(top));
  if (fread(v, sizeof v, 1, file) != 1) return 1;
  for (deepest = top - 65536; deepest < top; ++deepest) *deepest = 0x5a;
  for (int i = 0; i < 10; ++i)
    if (step(v, v + 16, v + 241, v + 247, v, v + 16, workspace)) return 1;
  for (deepest = top - 65536; *deepest == 0x5a;) ++deepest;
  printf("%d", (int)(top - deepest));
  rewind(file);
  return fwrite(v, sizeof v, 1, file) != 1 || fclose(file);
}"""


def test_the_filter_of_15_states_on_a_cortex_m7(emulate, torch, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from benchmarks.workloads import navigation

    step, (x, p, *measured) = navigation.autodiff_step(torch.func.jacfwd), navigation.eskf_args()
    package.Model(package.torch.export(step, (x, p, *measured)).model_proto).to_c("step.c")
    torch.cat([x, p.flatten(), *measured]).numpy().tofile("numbers")
    Path("main.c").write_text(STEPS)
    stack = int(emulate("main.c", "step.c"))
    for _ in range(10):
        x, p = step(x, p, *measured)
    assert_allclose(np.fromfile("numbers")[:241], torch.cat([x, p.flatten()]), atol=1e-12)
    assert 0 < stack <= 16384
    print("stack:", stack)
