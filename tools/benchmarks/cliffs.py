"""Looks for sizes at which an operator is slower than PyTorch, or much slower than at n - 1.

Both are called from Python on the same memory, ours through NumPy on the CPU. Only the findings are
printed.
"""

import random
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import linalg

import cofactor

from .timing import time_runs

ORDERS = [*range(1, 10), 16, 17, 32, 33, 64, 65, 128]
OTHER_TYPES = {"float64": "double", "complex64": "complex64", "complex128": "complex128"}
MAX_STEP = 3  # from n to n + 1, for each matrix


@dataclass(frozen=True)
class Operator:
    """Its operands are a, a matrix that every operator accepts; b, a column; and p, pivots."""

    node: str
    peer: Callable[..., Any]
    outputs: str = "y"
    # "Many" matrices have this many fewer elements than a full batch of 2²¹, or 2²⁴ on a GPU.
    thinning: int = 1


OPERATORS = [
    Operator("Inverse(a)", linalg.inv),
    Operator("Solve(a, b)", linalg.solve),
    Operator("LuFactor(a)", linalg.lu_factor, "y, z"),
    Operator("LuSolve(a, p, b)", linalg.lu_solve),
    Operator("TriangularSolve(a, b)", lambda a, b: linalg.solve_triangular(a, b, upper=False)),
    Operator("Det(a)", linalg.det),
    Operator("Slogdet(a)", linalg.slogdet, "y, z"),
    Operator("Cofactor(a)", lambda a: linalg.det(a)[..., None, None] * linalg.inv(a).mT),
    Operator("Cholesky(a)", linalg.cholesky),
    Operator("CholeskySolve(a, b)", lambda a, b: torch.cholesky_solve(b, a)),
    Operator("CholeskyInverse(a)", torch.cholesky_inverse),
    Operator("Qr(a)", linalg.qr, "y, z", 16),
    Operator("Eigh(a)", linalg.eigh, "y, z", 16),
    Operator("Svd(a)", linalg.svd, "y, z, w", 16),
    Operator("Pinv(a)", linalg.pinv, "y", 16),
    Operator("Lstsq(a, b)", linalg.lstsq, "y", 16),
    Operator("MatrixExp(a)", linalg.matrix_exp, "y", 16),
    Operator("Eig(a)", linalg.eig, "y, z", 256),
]


def operands(count: int, n: int, dtype: str, device: str) -> dict[str, Any]:
    like = {"dtype": getattr(torch, dtype), "device": device}
    a = (2 * torch.rand(count, n, n, **like) - 1) / (2 * n) + torch.eye(n, **like)
    pivots = torch.full((count, n), n, dtype=torch.int32, device=device)
    return {"a": a, "b": torch.randn(count, n, 1, **like), "p": pivots}


def open_session(operator: Operator, dtype: str, device: str) -> tuple[cofactor.Session, list[str]]:
    """With the names of its inputs."""
    element = OTHER_TYPES.get(dtype, "float")
    types = {"a": f"{element}[c,n,n]", "b": f"{element}[c,n,1]", "p": "int32[c,n]"}
    names = re.findall(r"\b[abp]\b", operator.node)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnxtxt")
        path.write_text(
            f"""<ir_version: 10, opset_import: ["": 20, "cofactor.linalg": 1]>
            g ({", ".join(f"{types[name]} {name}" for name in names)}) => ({operator.outputs})
            {{ {operator.outputs} = cofactor.linalg.{operator.node} }}"""
        )
        return cofactor.Session(path, device), names


def least_seconds(function: Callable[..., Any], arguments: list[Any], device: str) -> float:
    """The least time suffers least from other work on the machine."""

    def run() -> None:
        function(*arguments)
        getattr(torch, device).synchronize()

    first = time_runs(run, 1, 0)[0]
    return min(first, *time_runs(run, 1 if first > 0.02 else 3, 0.005))


def findings(operator: Operator, dtype: str, orders: list[int], device: str) -> Iterator[str]:
    session, names = open_session(operator, dtype, device)
    elements = (1 << (21 if device == "cpu" else 24)) // operator.thinning
    for batch in ("1", "100", "many"):
        each: dict[int, float] = {}
        for n in orders:
            count = max(1, elements // max(n, 4) ** 2) if batch == "many" else int(batch)
            given = operands(count, n, dtype, device)
            feed = {name: given[name] for name in names}
            own = {name: x.numpy() if device == "cpu" else x for name, x in feed.items()}
            ours = least_seconds(session.run, [None, own], device)
            each[n] = ours / count
            where = f"{operator.node.split('(')[0]}/{dtype}/{n}/x{count}"
            try:
                theirs = least_seconds(operator.peer, list(feed.values()), device)
            except RuntimeError as error:
                yield f"{where}: PyTorch failed: {error!s:.60}"
                theirs = ours
            if theirs < ours:
                yield f"{where}: {1e6 * ours:.0f} µs, {theirs / ours:.2f} of PyTorch's speed"
            if n > 4 and each[n] > MAX_STEP * each.get(n - 1, each[n]):
                yield f"{where}: {each[n] / each[n - 1]:.1f} times as long as at n = {n - 1}"


def sweep(pattern: str, device: str) -> None:
    """All orders in float32, and a seeded sample in the other types."""
    points = 0
    for operator in (op for op in OPERATORS if re.search(pattern, op.node)):
        sample = random.Random(operator.node)
        others = [(dtype, [sample.choice(ORDERS)]) for dtype in OTHER_TYPES]
        for dtype, orders in [("float32", ORDERS), *others]:
            points += 3 * len(orders)
            for finding in findings(operator, dtype, orders, device):
                print(finding, flush=True)
    print(f"{points} points. cofactor {cofactor.__version__}, torch {torch.__version__}")
