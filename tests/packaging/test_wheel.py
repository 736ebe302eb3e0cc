"""The Python package as a user installs it: in a new venv, outside the checkout.

COFACTOR_PACKAGE may name what pip is to install, such as git+file:///path/to/cofactor. By default
it is a new wheel.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).parents[2]
README_EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
KALMAN = ROOT / "examples/kalman_update.onnxtxt"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    if not (package := os.environ.get("COFACTOR_PACKAGE")):
        environment = os.environ | {"PYTHON": sys.executable}
        subprocess.run([ROOT / "dev", "wheel", folder], env=environment, check=True)
        (package,) = folder.iterdir()
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--no-compile", package], check=True)
    return folder


@pytest.fixture
def run(venv, tmp_path):
    def call(program, *arguments, status=0, **environment):
        command = [venv / "bin" / program, *arguments]
        result = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    return call


@pytest.fixture(scope="module")
def pips_onnx(venv):
    """Conda's needs a newer libstdc++ than the system's, which ONNX Runtime loads."""
    folder = venv / "onnx"
    subprocess.run([venv / "bin/pip", "install", "--no-deps", "-t", folder, "onnx"], check=True)
    return folder


@pytest.fixture
def neighbours(venv, pips_onnx, downloaded):
    """A search path with the venv's packages first, and then PyTorch, ONNX and ONNX Runtime."""
    downloaded("torch")
    folders = [*venv.glob("lib/python3.*/site-packages"), pips_onnx, *sys.path]
    return os.pathsep.join(map(str, folders))


def promised_output(example):
    return re.findall(r"^print\(.*\)  # (.*)$", example, re.MULTILINE)


def test_the_first_example_needs_only_numpy(run):
    installed = run("pip", "list", "--format=freeze", "--disable-pip-version-check")
    assert set(re.findall(r"^\w+", installed, re.M)) - {"pip", "setuptools"} == {
        "cofactor",
        "numpy",
    }
    assert run("python", "-c", README_EXAMPLES[0]).splitlines() == promised_output(
        README_EXAMPLES[0]
    )


def test_the_example_with_pytorch(run, neighbours):
    printed = run("python", "-c", README_EXAMPLES[1], PYTHONPATH=neighbours)
    assert printed.splitlines() == promised_output(README_EXAMPLES[1])


def test_jax_calls_the_handler(run, neighbours, downloaded):
    downloaded("jax")
    script = """if True:
        import cofactor, jax
        slope = jax.grad(cofactor.jax.jit(lambda a: jax.numpy.linalg.inv(a).sum()))
        a = 2 * jax.numpy.eye(2)
        print(jax.jit(slope)(a)[0].tolist(), cofactor.linalg.det(a))"""
    printed = run("python", "-c", script, PYTHONPATH=neighbours, JAX_PLATFORMS="cpu")
    assert printed == "[-0.25, -0.25] 4.0\n"


def test_the_command(run, cofactor):
    arguments = "run", KALMAN, "-i", "z=[[1,0.5]]"
    assert run("cofactor", *arguments) == cofactor(*arguments).stdout
    assert 'input "z" is missing' in run("cofactor", "run", KALMAN, status=2)


def test_only_the_c_library_and_nvidias_come_from_outside(venv, programs):
    (package,) = venv.glob("lib/python3.*/site-packages/cofactor")
    binaries = [*package.glob("*.so"), *package.glob("lib/*")]
    listing = subprocess.check_output(["/usr/bin/ldd", *binaries], env={}, text=True)
    outside = {
        name
        for name, path in re.findall(r"(\S+?)\.so\S* => (\S+)", listing)
        if str(venv) not in path
    }
    allowed = re.compile(
        "lib(c|m|dl|rt|pthread|gcc_s|cublas|cublasLt|cufft|cusolver|cusparse|nvJitLink|nvrtc)"
    )
    assert "libc" in outside
    assert [name for name in outside if not allowed.fullmatch(name)] == []
    provider = "lib/libcofactor_cuda.so"
    assert (package / provider).exists() == (programs.parent / provider).exists()


@pytest.mark.parametrize(
    "imports", ["cofactor, onnxruntime", "onnxruntime, cofactor", "onnxruntime"]
)
def test_onnx_runtime_loads_our_library(run, venv, neighbours, imports):
    library = run("python", "-c", "import cofactor; print(cofactor.onnxruntime_library())").strip()
    assert library.startswith(str(venv))
    run("cofactor", "for-onnxruntime", KALMAN, "-o", "wrapped.onnx")
    script = f"""if True:
        import {imports}
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library({library!r})
        session = onnxruntime.InferenceSession("wrapped.onnx", options)
        print("%.4f" % session.run(["log_likelihood"], {{"z": [[1, 0.5]]}})[0][0])"""
    assert "-2.6964" in run("python", "-c", script, PYTHONPATH=neighbours)


# Each of these brings its own protobuf or BLAS, and PyTorch makes the system's libstdc++ global.
@pytest.mark.parametrize(
    "order", ["cofactor, torch, onnx, onnxruntime", "onnxruntime, onnx, torch, cofactor"]
)
def test_it_lives_beside_other_runtimes(run, venv, neighbours, tmp_path, order):
    script = f"""if True:
        import {order}, numpy
        assert cofactor.__file__.startswith({str(venv)!r})
        model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 20]>
            g (double[n,n] a) => (double[n,n] y) {{y = MatMul(a, a)}}''')
        gradient = cofactor.grad(model).to_bytes(strict=True)
        onnx.checker.check_model(gradient)
        a = numpy.random.default_rng(0).random((200, 200))
        feed = {{"a": a, "y_grad": a}}
        numpy.save("found", [
            cofactor.Session(gradient).run(None, feed)[1],
            onnxruntime.InferenceSession(gradient).run(None, feed)[1],
            torch.autograd.functional.vjp(lambda x: x @ x, *2 * [torch.tensor(a)])[1].numpy(),
        ])
        try:  # an exception inside libonnx
            open("bad.onnxtxt", "w").write("<ir_version: 99999999999999999999999>")
            cofactor.Session("bad.onnxtxt")
        except ValueError as error:
            print(error)"""
    assert "cannot be parsed" in run("python", "-c", script, PYTHONPATH=neighbours)
    ours, *theirs = np.load(tmp_path / "found.npy")
    assert_allclose(theirs, [ours, ours])
