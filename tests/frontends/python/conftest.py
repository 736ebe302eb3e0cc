"""Fixtures for the tests of the Python package."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import onnx.parser
import pytest

HEADER = '<ir_version: 10, opset_import: ["": 21, "cofactor.linalg": 1]>\n'


@pytest.fixture(scope="session")
def parse():
    """Makes a ModelProto of a graph in ONNX's text syntax."""
    return lambda graph: onnx.parser.parse_model(HEADER + graph)


@pytest.fixture(scope="session")
def python():
    """Runs a new interpreter that finds this one's packages, and returns what it printed."""

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        result = subprocess.run(
            [sys.executable, *arguments],
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def without_gpu():
    return pytest.fail if "COFACTOR_REQUIRE_GPU" in os.environ else pytest.skip


@pytest.fixture(scope="session")
def torch(downloaded):
    return downloaded("torch")


@pytest.fixture
def memory_limit():
    """Sets the limit until the test ends."""
    from cofactor import set_memory_limit

    yield set_memory_limit
    set_memory_limit(0)


class NumPyArrays:
    """How a test gets arrays into one library and device, and out again."""

    device = "cpu"

    def send(self, array):
        return array

    def fetch(self, array):
        assert isinstance(array, np.ndarray | np.generic)
        return array


class TorchArrays:
    def __init__(self, torch, device):
        self.torch, self.device = torch, device

    def send(self, array):
        return self.torch.tensor(array, device=self.device)

    def fetch(self, tensor):
        assert tensor.device.type == self.device
        return tensor.detach().cpu().numpy()

    def new_stream(self):
        return self.torch.cuda.stream(self.torch.cuda.Stream())


class CuPyArrays:
    device = "cuda"

    def __init__(self, cupy):
        self.cupy = cupy

    def send(self, array):
        return self.cupy.asarray(array)

    def fetch(self, array):
        assert isinstance(array, self.cupy.ndarray)
        return array.get()

    def new_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)


@pytest.fixture(scope="session", params=["numpy", "torch", "torch_cuda", "cupy_cuda"])
def arrays(request, without_gpu):
    library, _, device = request.param.partition("_")
    if library == "numpy":
        return NumPyArrays()
    if library == "cupy":
        if importlib.util.find_spec("cupy") is None:
            without_gpu("CuPy is not installed")
        return CuPyArrays(importlib.import_module("cupy"))
    torch = request.getfixturevalue("torch")
    if device and not torch.cuda.is_available():
        without_gpu("PyTorch finds no GPU")
    return TorchArrays(torch, device or "cpu")
