"""The rows that time one operator: their inputs, their contenders, and how a result is checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .row import Inputs, NotOfferedError, Prepared
from .runners import finishing, on_cofactor, on_jax, on_onnxruntime, on_torch
from .vendors import VENDORS

Array = NDArray[np.inexact]

FULL_BATCH_BYTES = {"cpu": 4 << 22, "cuda": 4 << 26}


@dataclass(frozen=True)
class OperatorRow:
    """Without a count, the batch is full."""

    op: str
    dtype: str
    n: int
    cpu_target: float | None
    cuda_target: float | None
    count: int | None = None
    one_thread = False

    @property
    def name(self) -> str:
        return f"{self.op}/{self.dtype}/{self.n}" + (f"/x{self.count}" if self.count else "")

    def target(self, device: str) -> float | None:
        return self.cpu_target if device == "cpu" else self.cuda_target

    def rivals(self, _device: str) -> tuple[str, ...]:
        return ("torch", "torch_compile", "jax", "numpy", "cupy", "onnxruntime")

    def prepare(self, contender: str, inputs: Inputs, device: str) -> Prepared:
        if contender in VENDORS:
            return VENDORS[contender](self, inputs, device)
        if contender not in _CONTENDERS:
            raise NotOfferedError
        return _CONTENDERS[contender](self, inputs, device)

    def batch(self, device: str) -> int:
        return self.count or FULL_BATCH_BYTES[device] // (np.dtype(self.dtype).itemsize * self.n**2)

    def inputs(self, device: str) -> dict[str, Array]:
        """Gaussian matrices, so that every step has to pivot; the same in every process."""
        count = self.batch(device)
        random = np.random.default_rng(0)
        # A large batch repeats a block: one of millions of random matrices may well be singular.
        block = min(count, 4099)

        def draw(columns: int) -> Array:
            values = random.standard_normal((block, self.n, columns))
            if self.dtype == "complex64":
                values = values + 1j * random.standard_normal(values.shape)
            if self.op in ("Cholesky", "Eigh"):
                values = values @ values.mT + np.eye(self.n)
            return np.resize(values.astype(self.dtype), (count, self.n, columns))

        second = {"Solve": {"b": 1}, "InverseGradient": {"y_grad": self.n}}.get(self.op, {})
        return {name: draw(columns) for name, columns in ({"a": self.n} | second).items()}

    def model(self, domain: str = "cofactor.linalg") -> bytes:
        import onnx.parser

        return bytes(onnx.parser.parse_model(self._text(domain)).SerializeToString())

    def _text(self, domain: str) -> str:
        element = {"float32": "float", "float64": "double", "complex64": "complex64"}[self.dtype]
        matrix = f"{element}[batch,{self.n},{self.n}]"
        vector = f"{element}[batch,{self.n},1]"
        header = f'<ir_version: 10, opset_import: ["": 20, "{domain}": 1]>'
        if self.op == "Solve":
            return f"{header} g ({matrix} a, {vector} b) => ({vector} y) {{y={domain}.Solve(a,b)}}"
        if self.op == "Eigh":
            outputs = f"{element}[batch,{self.n}] w, {matrix} y"
            return f"{header} g ({matrix} a) => ({outputs}) {{w,y={domain}.Eigh(a)}}"
        if self.op == "Svd":
            outputs = f"{matrix} u, {element}[batch,{self.n}] s, {matrix} y"
            return f"{header} g ({matrix} a) => ({outputs}) {{u,s,y={domain}.Svd(a)}}"
        op = self.op.removesuffix("Gradient")
        return f"{header} g ({matrix} a) => ({matrix} y) {{y={domain}.{op}(a)}}"

    def is_right(self, inputs: dict[str, Array], result: Array) -> bool:
        """Whether a sample of the whole batch is as accurate as its condition allows."""
        sample = np.unique(np.linspace(0, len(result) - 1, 256).astype(int))
        given = {name: values[sample].astype(np.complex128) for name, values in inputs.items()}
        inverse = np.linalg.inv(given["a"])

        def norm(matrices: Array) -> Array:
            return np.asarray(np.linalg.norm(matrices, 1, axis=(-2, -1)))

        if self.op in ("Eigh", "Svd"):  # the result is V or Vh, whose signs differ among the peers
            symmetric, vectors = given["a"], result[sample]
            if self.op == "Svd":
                symmetric, vectors = symmetric.mT @ symmetric, vectors.mT[..., ::-1]
            diagonal = np.linalg.eigvalsh(symmetric)[..., None] * np.eye(self.n)
            residual = vectors.mT @ symmetric @ vectors - diagonal
            allowed = 30 * self.n * np.finfo(self.dtype).eps
            return bool(np.all(norm(residual) <= allowed * norm(symmetric)))

        expected, size = inverse, norm(inverse)
        if self.op == "Solve":
            expected, size = inverse @ given["b"], size * norm(given["b"])
        elif self.op == "Cholesky":
            expected = np.linalg.cholesky(given["a"])
            size = norm(expected)
        elif self.op == "InverseGradient":
            expected = -inverse.mT @ given["y_grad"] @ inverse.mT
            size = norm(inverse.mT) ** 2 * norm(given["y_grad"])
        relative = 30 * np.finfo(self.dtype).eps * norm(given["a"]) * norm(inverse)
        return bool(np.all(norm(result[sample] - expected) <= np.minimum(relative, 0.5) * size))


def _array_function(library: Any, row: OperatorRow) -> Callable[..., Any]:
    def inverse_gradient(a: Any, y_grad: Any) -> Any:
        transposed = library.linalg.inv(a).swapaxes(-2, -1)
        return -(transposed @ y_grad @ transposed)

    functions: dict[str, Callable[..., Any]] = {
        "Inverse": library.linalg.inv,
        "Solve": library.linalg.solve,
        "Cholesky": library.linalg.cholesky,
        "Eigh": lambda a: library.linalg.eigh(a)[1],
        "Svd": lambda a: library.linalg.svd(a, full_matrices=False)[2],
    }
    return functions.get(row.op, inverse_gradient)


def _cofactor(row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    import cofactor

    if "y_grad" in inputs:
        return on_cofactor(cofactor.grad(row.model()), inputs, "a_grad", device)
    return on_cofactor(row.model(), inputs, "y", device)


def _numpy(row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    if device != "cpu":
        raise NotOfferedError
    function = _array_function(np, row)
    return Prepared(np.__version__, lambda: function(*inputs.values()))


def _cupy(row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    if device == "cpu" or row.n > 1024:  # it takes 19 s for one matrix of 4096
        raise NotOfferedError
    import cupy as cp

    function = _array_function(cp, row)
    arrays = [cp.asarray(values) for values in inputs.values()]
    run = finishing(lambda: function(*arrays), cp.cuda.get_current_stream().synchronize)
    return Prepared(cp.__version__, run, cp.asnumpy)


def _torch(row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    import torch

    return on_torch(_array_function(torch, row), inputs, device)


def _torch_compile(row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    import torch

    torch.compiler.reset()
    function = _array_function(torch, row)
    return on_torch(torch.compile(function, dynamic=False), inputs, device)


def _jax(row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    import jax.numpy

    return on_jax(_array_function(jax.numpy, row), list(inputs.values()), device)


def _onnxruntime(row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    if row.op != "Inverse":
        raise NotOfferedError
    return on_onnxruntime(row.model("com.microsoft"), inputs, "y", device)


def _copy(_row: OperatorRow, inputs: Inputs, device: str) -> Prepared:
    """The physical limit: one copy of the matrices, on all threads, into memory that is ready."""
    import torch

    target = torch.empty_like(torch.from_numpy(inputs["a"]), device=device)
    return on_torch(target.copy_, {"a": inputs["a"]}, device)


_CONTENDERS = {
    prepare.__name__[1:]: prepare
    for prepare in (_cofactor, _copy, _torch, _torch_compile, _jax, _numpy, _cupy, _onnxruntime)
}

ROWS = [
    OperatorRow("Inverse", "float32", 3, 30, 11),
    OperatorRow("Inverse", "float32", 4, 30, 9),
    OperatorRow("Inverse", "float32", 6, 15, 12),
    OperatorRow("Inverse", "float32", 8, 10, 8),
    OperatorRow("Inverse", "float32", 16, 6, 9),
    OperatorRow("Inverse", "float32", 32, 5, 9),
    OperatorRow("Inverse", "float32", 64, 3, 6),
    OperatorRow("Inverse", "float32", 128, 3, 4),
    OperatorRow("Inverse", "float64", 8, 6, 6),
    OperatorRow("Solve", "float32", 4, 20, 30),
    OperatorRow("Solve", "float32", 16, 5, 6),
    OperatorRow("Solve", "float32", 32, 5, 5),
    OperatorRow("Solve", "complex64", 8, 8, 6),
    OperatorRow("Cholesky", "float32", 4, 15, 55),
    OperatorRow("Cholesky", "float32", 16, 5, 9),
    OperatorRow("Cholesky", "float32", 32, 3, 6),
    OperatorRow("Eigh", "float32", 3, 25, 10, count=32768),
    OperatorRow("Eigh", "float32", 8, 6, 3, count=8192),
    OperatorRow("Svd", "float32", 3, 30, 100, count=32768),
    OperatorRow("Svd", "float32", 8, 10, 20, count=8192),
    OperatorRow("InverseGradient", "float32", 8, 15, 15),
    OperatorRow("Inverse", "float32", 4, 5, 8, count=1),
    OperatorRow("Inverse", "float32", 1024, 1, None, count=1),
    OperatorRow("Inverse", "float32", 4096, None, 1, count=1),
    OperatorRow("Svd", "float32", 512, 0.8, 1, count=1),
]
