"""The standard operators, against ONNX's own tests and NumPy."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

# What we refuse, as opposed to what we get wrong.
REFUSAL = re.compile("unsupported operator|not supported|is not a tensor|must be one of|too old")


def test_node_tests_pass_or_are_refused(cofactor, device):
    folders = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())
    lines = cofactor("test", *folders, "--device", device, status=2).stdout.splitlines()
    assert [line for line in lines if line.startswith("FAIL") and not REFUSAL.search(line)] == []
    assert sum(line.startswith("PASS") for line in lines) >= 312


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bcij,bcpj->bcpi", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...i", [(3, 2, 3)]),
        ("iii,ij,j->j", [(2, 2, 2), (2, 3), (3,)]),
        ("ij,jk->ki", [(2, 1), (3, 4)]),
        ("aB,cd", [(2, 3), (1, 2)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        (",i->", [(), (3,)]),
    ],
)
def test_einsum(cofactor, model, device, equation, shapes):
    operands = {f"x{i}": np.random.default_rng(i).random(shape) for i, shape in enumerate(shapes)}
    np.savez("in.npz", **operands)
    inputs = ", ".join(f"double[] {name}" for name in operands)
    node = f'y = Einsum <equation="{equation}"> ({", ".join(operands)})'
    path = model(f"g ({inputs}) => (double[] y) {{{node}}}")
    cofactor("run", path, "-i", "in.npz", "-o", "y.npy", "--device", device)
    assert_allclose(
        np.load("y.npy"), np.einsum(equation, *operands.values()), rtol=1e-13, strict=True
    )
