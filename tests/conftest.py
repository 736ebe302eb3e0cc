"""Fixtures for the tests that use the built programs as a user would."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
HEADER = '<ir_version: 10, opset_import: ["": 20, "cofactor.linalg": 1, "com.microsoft": 1]>\n'


def pytest_addoption(parser):
    parser.addoption("--bin", default=ROOT / "build/bin", help="the folder of the built programs")


@pytest.fixture(scope="session")
def programs(request):
    return Path(request.config.getoption("--bin")).resolve()


@pytest.fixture
def cofactor(programs, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **options):
        command = [programs / "cofactor", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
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
