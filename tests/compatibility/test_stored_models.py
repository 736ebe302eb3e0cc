"""Files that a release wrote must open in every later one. Never write them again.

stored/N has what `cofactor grad` made of each operator of version N of cofactor.linalg, and one
model from `cofactor fit`. Here NumPy says what they compute.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy import linalg
from numpy.testing import assert_allclose

STORED = Path(__file__).parent / "stored/1"

# Gaussian elimination swaps no row of `a`, and its eigenvalues are real and distinct.
INPUTS = {
    "a": np.array([[9, 1, 2], [0.5, 6, 1], [1, -1, 3]]),
    "b": np.array([[1.0, 2], [3, -1], [0.5, 4]]),
    "c": np.array([[2.0, 1], [-1, 3], [1, 5]]),
    "z": np.array([1 + 2j, -3 + 1j]),
    "p": np.int32([1, 2, 3]),
}


def lu(a):
    a = a.copy()
    for k in range(2):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def signs(vectors):
    return np.sign(vectors[np.abs(vectors).argmax(0), range(vectors.shape[1])])


def sorted_pairs(values, vectors):
    order = np.argsort(values)
    return [values[order], (vectors * signs(vectors))[:, order]]


def svd(b):
    u, s, vh = linalg.svd(b, full_matrices=False)
    return [u * signs(u), s, vh * signs(u)[:, None]]


def exponential(a):
    values, vectors = linalg.eig(a)
    return (vectors * np.exp(values) @ linalg.inv(vectors)).real


# The parameters name the inputs, and the results are the outputs y0, y1, ...
OPERATORS = {
    "Inverse": lambda a: [linalg.inv(a)],
    "Solve": lambda a, b: [linalg.solve(a, b)],
    "LuFactor": lambda a: [lu(a), INPUTS["p"]],
    "LuSolve": lambda a, p, b: [linalg.solve((np.tril(a, -1) + np.eye(3)) @ np.triu(a), b)],
    "TriangularSolve": lambda a, b: [linalg.solve(np.tril(a), b)],
    "Cholesky": lambda a: [linalg.cholesky(a)],
    "CholeskySolve": lambda a, b: [linalg.solve(np.tril(a) @ np.tril(a).T, b)],
    "CholeskyInverse": lambda a: [linalg.inv(np.tril(a) @ np.tril(a).T)],
    "Det": lambda a: [linalg.det(a)],
    "Slogdet": lambda a: list(linalg.slogdet(a)),
    "Cofactor": lambda a: [linalg.det(a) * linalg.inv(a).T],
    "Qr": lambda b: list(linalg.qr(b)),
    "Eigh": lambda a: sorted_pairs(*linalg.eigh(a)),
    "Eig": lambda a: [y + 0j for y in sorted_pairs(*linalg.eig(a))],
    "Svd": svd,
    "Pinv": lambda b: [linalg.pinv(b)],
    "Lstsq": lambda b, c: [linalg.lstsq(b, c)[0], np.int32(2)],
    "MatrixExp": lambda a: [exponential(a)],
    "ViewAsComplex": lambda b: [b[:, 0] + 1j * b[:, 1]],
    "ViewAsReal": lambda z: [np.stack([z.real, z.imag], -1)],
    "Complex": lambda b, c: [b + 1j * c],
    "Real": lambda z: [z.real],
    "Imag": lambda z: [z.imag],
    "Angle": lambda z: [np.angle(z)],
    "Conj": lambda z: [z.conj()],
    "StopGradient": lambda b: [b],
}


def inputs_of(op):
    code = OPERATORS[op].__code__
    return {name: INPUTS[name] for name in code.co_varnames[: code.co_argcount]}


def test_every_stored_model_is_tried():
    assert {path.stem for path in STORED.iterdir()} == {*OPERATORS, "trained"}


@pytest.mark.parametrize("op", OPERATORS)
def test_a_stored_gradient_model(evaluate, op):
    path, inputs, random = STORED / f"{op}.onnx", inputs_of(op), np.random.default_rng(0)
    assert op in {node.op_type for node in onnx.load(path).graph.node}

    def like(x):
        real, imaginary = random.normal(size=(2, *x.shape))
        return np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real)

    expected = OPERATORS[op](**inputs)
    weights = {k: like(y) for k, y in enumerate(expected) if y.dtype.kind != "i"}
    found = evaluate(path, inputs | {f"y{k}_grad": w for k, w in weights.items()})
    for k, y in enumerate(expected):
        assert_allclose(found[f"y{k}"], y, atol=1e-12, strict=True)

    for name in sorted(inputs.keys() - {"p"}):
        step = 1e-6 * like(inputs[name])
        up, down = (OPERATORS[op](**inputs | {name: inputs[name] + s}) for s in (step, -step))
        change = sum(np.vdot(w, up[k] - down[k]).real for k, w in weights.items()) / 2
        slope = np.vdot(found[f"{name}_grad"], step).real
        assert_allclose(slope, 0 if op == "StopGradient" else change, rtol=1e-6)


def test_a_stored_trained_model(evaluate):
    """Its weight w was fitted so that Solve(a, w) is b."""
    found = evaluate(STORED / "trained.onnx", {"a": 2 * INPUTS["a"], "b": INPUTS["b"]})
    assert_allclose(found["x"], INPUTS["b"] / 2, rtol=1e-6)
