"""The standard operators, against ONNX's own tests and NumPy."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from node_tests import AGAINST_THEIR_GRAPHS, FOLDER, LESS_ACCURATE, has_doubtful_values, is_in_scope
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator


def assert_all_pass(cofactor, folders, device):
    lines = cofactor("test", *folders, "--device", device, status=None).stdout.splitlines()
    assert [line for line in lines if not line.startswith("PASS")] == [
        f"{len(folders)} passed, 0 failed"
    ]


def test_every_node_test_in_scope_passes(cofactor, node_tests, device):
    folders = [folder for folder in node_tests if is_in_scope(folder)]
    assert len(folders) >= 1420
    assert_all_pass(cofactor, folders, device)


def test_the_models_that_pytorch_wrote_in_opset_6_pass(cofactor, device):
    folders = sorted(Path(onnx.__file__).parent.glob("backend/test/data/pytorch-*/test_*"))
    assert len(folders) == 117
    assert_all_pass(cofactor, folders, device)


def test_the_other_node_tests_pass_or_are_refused(cofactor, node_tests):
    folders = [
        folder for folder in node_tests if not (is_in_scope(folder) or has_doubtful_values(folder))
    ]
    *lines, _ = cofactor("test", *folders, status=2).stdout.splitlines()
    accepted = re.compile("^PASS|unsupported operator|not supported|is not a tensor")
    assert [line for line in lines if not accepted.search(line)] == []


def data_of(folder):
    """The inputs by name, and the first expected output."""
    files = sorted((folder / "test_data_set_0").iterdir())
    tensors = [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    names = [value.name for value in onnx.load(folder / "model.onnx").graph.input]
    return dict(zip(names, tensors, strict=False)), tensors[len(names)]


def test_where_a_test_is_against_its_graph_we_agree_with_onnxs_evaluator(evaluate, node_tests):
    folders = [folder for folder in node_tests if AGAINST_THEIR_GRAPHS.search(folder.name)]
    assert folders
    for folder in folders[::4]:
        inputs, expected = data_of(folder)
        (reference,) = ReferenceEvaluator(str(folder / "model.onnx")).run(None, inputs)
        assert not np.allclose(reference, expected, rtol=1e-3, atol=0)
        assert_allclose(evaluate(folder / "model.onnx", inputs)["y"], reference, rtol=1e-3)


def test_attention_in_float16_is_as_near_the_truth_as_its_test(evaluate, node_tests):
    inputs, expected = data_of(FOLDER / LESS_ACCURATE)
    q, k, v = (x.astype(float) for x in inputs.values())
    weights = np.tril(np.exp(q @ k.mT / np.sqrt(q.shape[-1])))
    truth = weights / weights.sum(-1, keepdims=True) @ v
    found = evaluate(FOLDER / LESS_ACCURATE / "model.onnx", inputs)["Y"]
    assert np.linalg.norm(found - truth) <= np.linalg.norm(expected - truth)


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
