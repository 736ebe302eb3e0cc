"""Fixtures for the tests that use the built programs as a user would."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from node_tests import FOLDER

ROOT = Path(__file__).parent.parent
HEADER = '<ir_version: 10, opset_import: ["": 20, "cofactor.linalg": 1, "com.microsoft": 1]>\n'

# Where ./dev puts requirements.txt. Last, so that NumPy stays the environment's.
sys.path.append(str(ROOT / ".dev/test-packages"))


def pytest_addoption(parser):
    parser.addoption("--bin", default=ROOT / "build/bin", help="the folder of the built programs")
    parser.addoption("--all-operators", action="store_true", help="all of PyTorch's, not a sample")
    parser.addoption("--sanitized", action="store_true", help="those have a sanitizer")


def pytest_ignore_collect(collection_path, config):
    """A build with a sanitizer has no Python module, which the interpreter could not load."""
    return (config.getoption("--sanitized") and collection_path.name == "python") or None


def pytest_configure(config):
    sys.path.insert(0, str(Path(config.getoption("--bin")).resolve().parent / "python"))


@pytest.fixture(scope="session")
def programs(request):
    return Path(request.config.getoption("--bin")).resolve()


@pytest.fixture
def cofactor(request, programs, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    limit = 1200 if request.config.getoption("--sanitized") else 300

    def run(*arguments, status=0, **options):
        command = [programs / "cofactor", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=limit, **options)
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def refused(cofactor):
    """Checks that a command gives one line that names the cause, and leaves nothing behind."""

    def run(*arguments, says, status=2, **options):
        before = sorted(Path().rglob("*"))
        result = cofactor(*arguments, status=status, **options)
        assert result.stdout == ""
        assert result.stderr.count("\n") == 1, result.stderr
        assert says in result.stderr
        assert sorted(Path().rglob("*")) == before

    return run


@pytest.fixture
def model(cofactor):
    """Writes a graph in ONNX's text syntax, and returns the name of the file."""

    def write(graph, header=HEADER):
        Path("model.onnxtxt").write_text(header + graph)
        return "model.onnxtxt"

    return write


@pytest.fixture
def inverse(model):
    return model("g (float[batch,2,2] a) => (float[batch,2,2] y) {y = cofactor.linalg.Inverse(a)}")


@pytest.fixture(scope="session")
def why_no_gpu(programs):
    example = [programs / "inverse_gradient", "cuda"]
    message = subprocess.run(example, capture_output=True, text=True).stderr
    return message.strip() if "CUDA is not available" in message else ""


@pytest.fixture(params=["cpu", "cuda"])
def device(request, why_no_gpu):
    if request.param == "cuda" and why_no_gpu:
        (pytest.fail if "COFACTOR_REQUIRE_GPU" in os.environ else pytest.skip)(why_no_gpu)
    return request.param


@pytest.fixture(scope="session")
def without_download():
    """Call it with the reason, to end a test that needs something from the network."""
    return pytest.fail if "COFACTOR_REQUIRE_DOWNLOADS" in os.environ else pytest.skip


@pytest.fixture(scope="session")
def downloaded(without_download):
    """Imports a package of requirements.txt."""

    def load(name):
        if importlib.util.find_spec(name) is None:
            without_download(f"{name} is not installed: ./dev test does that, given a network")
        return importlib.import_module(name)

    return load


@pytest.fixture(scope="session")
def node_tests(without_download):
    """The folder of each of ONNX's node tests."""
    if not FOLDER.exists():
        without_download("there are no node tests: ./dev test writes them, given a network")
    return sorted(FOLDER.iterdir())


@pytest.fixture(scope="session")
def onnxruntime(downloaded):
    """Runs a model in ONNX Runtime, and returns its outputs by name."""
    module = downloaded("onnxruntime")

    def run(path, inputs):
        options = module.SessionOptions()
        options.graph_optimization_level = module.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = module.InferenceSession(path, options)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))

    return run


@pytest.fixture
def evaluate(cofactor, device):
    """Runs a model on each device, and returns its outputs by name."""

    def run(path, inputs):
        np.savez("in.npz", **inputs)
        cofactor("run", path, "-i", "in.npz", "-o", "out.npz", "--device", device)
        return dict(np.load("out.npz"))

    return run
