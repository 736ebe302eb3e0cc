"""What is timed: the rows, their inputs, and how a result is checked."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.inexact]

FULL_BATCH_BYTES = {"cpu": 4 << 22, "cuda": 4 << 26}


@dataclass(frozen=True)
class Row:
    """A target is the time of the fastest peer divided by ours; None if there is none."""

    op: str
    dtype: str
    n: int
    cpu_target: float | None
    cuda_target: float | None
    count: int | None = None

    @property
    def name(self) -> str:
        return f"{self.op}/{self.dtype}/{self.n}" + (f"/x{self.count}" if self.count else "")

    def target(self, device: str) -> float | None:
        return self.cpu_target if device == "cpu" else self.cuda_target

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

    def model(self, domain: str = "cofactor.linalg") -> str:
        """The forward model in ONNX's text syntax."""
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


ROWS = [
    Row("Inverse", "float32", 3, 30, 11),
    Row("Inverse", "float32", 4, 30, 9),
    Row("Inverse", "float32", 6, 15, 12),
    Row("Inverse", "float32", 8, 10, 8),
    Row("Inverse", "float32", 16, 6, 9),
    Row("Inverse", "float32", 32, 5, 9),
    Row("Inverse", "float32", 64, 3, 6),
    Row("Inverse", "float32", 128, 3, 4),
    Row("Inverse", "float64", 8, 6, 6),
    Row("Solve", "float32", 4, 20, 30),
    Row("Solve", "float32", 16, 5, 6),
    Row("Solve", "float32", 32, 5, 5),
    Row("Solve", "complex64", 8, 8, 6),
    Row("Cholesky", "float32", 4, 15, 55),
    Row("Cholesky", "float32", 16, 5, 9),
    Row("Cholesky", "float32", 32, 3, 6),
    Row("Eigh", "float32", 3, 25, 10, count=32768),
    Row("Eigh", "float32", 8, 6, 3, count=8192),
    Row("Svd", "float32", 3, 30, 100, count=32768),
    Row("Svd", "float32", 8, 10, 20, count=8192),
    Row("InverseGradient", "float32", 8, 15, 15),
    Row("Inverse", "float32", 4, 5, 8, count=1),
    Row("Inverse", "float32", 1024, 1, None, count=1),
    Row("Inverse", "float32", 4096, None, 1, count=1),
    Row("Svd", "float32", 512, 0.8, 1, count=1),
]
