"""cofactor.linalg against numpy.linalg."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cofactor import LinAlgError, linalg

RANDOM = np.random.default_rng(0)
NAMES = sorted(set(np.linalg.__all__) - {"LinAlgError"})


def normal(*shape):
    return RANDOM.normal(size=shape) + 1j * RANDOM.normal(size=shape)


SQUARE, TALL, WIDE = normal(5, 4, 4) + 4 * np.eye(4), normal(2, 5, 3), normal(2, 3, 5)
POSITIVE = SQUARE @ SQUARE.mT.conj()
LOW_RANK = TALL[..., [0, 1, 1]]
CASES = [
    ("inv", [SQUARE], {}),
    ("inv", [SQUARE[0]], {}),
    ("inv", [SQUARE[:0]], {}),
    ("solve", [SQUARE, normal(4)], {}),
    ("solve", [SQUARE[:4], normal(4, 4)], {}),
    ("solve", [SQUARE[0], normal(3, 4, 2)], {}),
    ("det", [SQUARE], {}),
    ("slogdet", [SQUARE[0]], {}),
    ("cholesky", [POSITIVE], {}),
    ("cholesky", [POSITIVE], {"upper": True}),
    ("qr", [TALL], {}),
    ("qr", [TALL], {"mode": "complete"}),
    ("qr", [WIDE], {"mode": "r"}),
    ("qr", [TALL], {"mode": "raw"}),
    ("qr", [WIDE], {"mode": "raw"}),
    ("svd", [SQUARE], {"compute_uv": False, "hermitian": True}),
    ("pinv", [SQUARE], {"hermitian": True}),
    ("matrix_rank", [np.tril(np.ones((3, 3)))], {"hermitian": True}),
    *[("lstsq", [TALL[0], normal(5)], {"rcond": rcond}) for rcond in (0, 1, 2)],
    ("eigvalsh", [SQUARE], {}),
    ("eigvalsh", [SQUARE], {"UPLO": "U"}),
    ("svdvals", [WIDE], {}),
    ("svd", [TALL], {"compute_uv": False}),
    ("pinv", [TALL], {}),
    ("pinv", [LOW_RANK], {"rtol": None}),
    ("pinv", [WIDE], {"rcond": np.array([0.1, 0.9])}),
    ("lstsq", [TALL[0], normal(5)], {}),
    ("lstsq", [TALL[0], normal(5, 2)], {"rcond": -1}),
    ("lstsq", [LOW_RANK[0], normal(5, 2)], {"rcond": 1e-4}),
    ("lstsq", [WIDE[0], normal(3)], {}),
    ("matrix_rank", [LOW_RANK], {}),
    ("matrix_rank", [WIDE], {"tol": 2.5}),
    ("matrix_rank", [WIDE], {"rtol": 0.6}),
    *[("matrix_power", [SQUARE / 4], {"n": n}) for n in (-2, 0, 5)],
    *[("cond", [SQUARE], {"p": p}) for p in (None, "fro", -1)],
    *[("matrix_norm", [TALL], {"ord": p}) for p in ("nuc", 1, -1, 2, -2, np.inf, -np.inf)],
    *[("norm", [TALL], {"ord": p, "axis": 1}) for p in (None, 0, 1, 3, -1.5, np.inf, -np.inf)],
    ("norm", [TALL], {"keepdims": True}),
    ("norm", [TALL[0]], {}),
    ("norm", [TALL], {"ord": 1, "axis": (2, 0), "keepdims": True}),
    ("vector_norm", [TALL], {"axis": (0, -1), "keepdims": True, "ord": 4}),
    ("vector_norm", [normal(1).reshape(())], {}),
    ("tensorinv", [SQUARE[0].reshape(4, 2, 2)], {"ind": 1}),
    ("tensorsolve", [SQUARE[0].reshape(2, 4, 2), normal(4)], {"axes": (2, 0)}),
    ("matmul", [TALL, WIDE[0]], {}),
    ("vecdot", [TALL, TALL[0]], {"axis": -2}),
    ("cross", [WIDE, WIDE[0, :, ::-1].copy()], {"axis": -2}),
    ("outer", [normal(2), normal(3)], {}),
    ("tensordot", [TALL, WIDE], {"axes": ([1, 0], [2, 0])}),
    ("tensordot", [TALL, WIDE[0]], {"axes": 1}),
    ("matrix_transpose", [TALL], {}),
    ("diagonal", [TALL], {"offset": -3}),
    ("trace", [WIDE], {"offset": 1}),
]


def converted(array, dtype):
    return (array if np.dtype(dtype).kind == "c" else array.real).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(("name", "operands", "keywords"), CASES, ids=[case[0] for case in CASES])
def test_values_shapes_and_types_are_numpys(arrays, dtype, name, operands, keywords):
    operands = [converted(operand, dtype) for operand in operands]
    expected = getattr(np.linalg, name)(*operands, **keywords)
    found = getattr(linalg, name)(*map(arrays.send, operands), **keywords)
    assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
    if not isinstance(expected, tuple):
        found, expected = [found], [expected]
    tolerance = 300 * np.finfo(dtype).eps
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(arrays.fetch(ours), theirs, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_vectors_rebuild_their_matrices(arrays, dtype):
    a, positive, tall = (converted(x, dtype) for x in (SQUARE, POSITIVE, TALL))
    w, v = map(arrays.fetch, linalg.eigh(arrays.send(np.triu(positive)), "U"))
    assert_allclose(v * w[:, None] @ v.mT.conj(), positive, atol=1e-12)
    w, v = map(arrays.fetch, linalg.eig(arrays.send(a)))
    assert_allclose(v * w[:, None] @ np.linalg.inv(v), a, atol=1e-12)
    assert_allclose(arrays.fetch(linalg.eigvals(arrays.send(a))), w)
    exponential = v * np.exp(w)[:, None] @ np.linalg.inv(v)
    assert_allclose(arrays.fetch(linalg.matrix_exp(arrays.send(a))), exponential, atol=1e-9)
    for full, columns in [(True, 5), (False, 3)]:
        u, s, vh = map(arrays.fetch, linalg.svd(arrays.send(tall), full))
        assert u.shape == (2, 5, columns)
        assert_allclose(u[..., :3] * s[:, None] @ vh, tall, atol=1e-12)


@pytest.mark.parametrize(
    "shapes", [[(3,), (3,)], [(9,), (9, 2), (2, 7), (7,)], [(9, 1), (1, 9)] * 2]
)
def test_multi_dot(arrays, shapes):
    chain = [normal(*shape) for shape in shapes]
    found = linalg.multi_dot([arrays.send(x) for x in chain])
    assert_allclose(arrays.fetch(found), np.linalg.multi_dot(chain), strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_signatures_are_numpys(name):
    ours, theirs = (inspect.signature(getattr(module, name)) for module in (linalg, np.linalg))
    shared = [p for p in ours.parameters.values() if (name, p.name) != ("eigh", "b")]  # SciPy's
    for our, their in zip(shared, theirs.parameters.values(), strict=True):
        assert (our.name, our.kind) == (their.name, their.kind)
        assert our.default == their.default or their.default is np._NoValue


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("inv", [[[1, 2], [3, 4]]]),
        ("det", [np.eye(2, dtype=bool)]),
        ("norm", [[3, 4]]),
        ("solve", [np.float32([[1, 2], [3, 4]]), np.int8([1, 2])]),
        ("solve", [np.float64([[1, 2], [3, 4]]), np.complex64([1j, 2])]),
        ("matrix_power", [np.int32([[1, 2], [3, 4]]), 3]),
        ("matmul", [np.int32([[1, 2]]), np.int64([3, 4])]),
        ("matrix_power", [np.int16([[1, 1], [0, 1]]), 2**70 + 3]),
        ("matrix_power", [np.array([[True, True], [True, True]]), 70]),
        ("matmul", [np.uint8([[200, 2]]), np.uint8([3, 4])]),
        ("outer", [np.array([True, False]), np.array([True, True])]),
        ("trace", [np.int8([[100, 0], [0, 100]])]),
        ("pinv", [np.diag([1, 5e-16, 2e-15])]),
    ],
)
def test_types_are_promoted_as_in_numpy(name, operands):
    found, expected = (getattr(module, name)(*operands) for module in (linalg, np.linalg))
    assert type(found) is type(expected)
    assert_allclose(found, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_a_field_of_packed_records_passes(dtype):
    records = np.zeros((4, 4), [("flag", "i1"), ("x", dtype)])
    records["x"] = SQUARE[0].real
    assert_allclose(linalg.inv(records["x"].T), np.linalg.inv(SQUARE[0].real.T))


def test_a_failed_matrix_is_named(arrays):
    a = np.array([np.eye(2), np.ones((2, 2))])
    with pytest.raises(LinAlgError, match=r'Inverse "inv": matrix \[1\] is singular'):
        linalg.inv(arrays.send(a))
    assert_array_equal(arrays.fetch(linalg.inv(arrays.send(a[:1]))), a[:1])


# Those left out differ from NumPy's for scalars or empty arrays, and lstsq for stacks.
@pytest.mark.parametrize(
    "name", sorted({*NAMES} - {"cond", "lstsq", "multi_dot", "tensorinv", "tensorsolve"})
)
@pytest.mark.parametrize("shape", [(), (0,), (3,), (0, 0), (2, 3), (2, 0, 3)], ids=str)
def test_shapes_that_numpy_refuses_are_refused(name, shape):
    x = np.ones(shape)
    parameters = inspect.signature(getattr(np.linalg, name)).parameters.values()
    operands = [2 if p.name == "n" else x for p in parameters if p.default is p.empty]
    try:
        expected = getattr(np.linalg, name)(*operands)
    except (ValueError, IndexError):
        with pytest.raises(ValueError, match=r"\w"):
            getattr(linalg, name)(*operands)
    else:
        found = getattr(linalg, name)(*operands)
        first = (found[0], expected[0]) if isinstance(expected, tuple) else (found, expected)
        assert np.shape(first[0]) == np.shape(first[1])


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda: linalg.inv(TALL), np.linalg.LinAlgError, r"square.*5,3"),
        (lambda: linalg.inv([["a"]]), TypeError, "str32 is not supported"),
        (lambda: linalg.cholesky(-POSITIVE), LinAlgError, "not positive definite"),
        (lambda: linalg.qr(TALL, "full"), ValueError, "not 'full'"),
        (lambda: linalg.matrix_rank(TALL * np.nan), LinAlgError, "has no rank"),
        (lambda: linalg.eigh(SQUARE, "X"), ValueError, "not 'X'"),
        (lambda: linalg.norm(TALL[0], 3), ValueError, "no matrix norm of the order 3"),
        (lambda: linalg.norm(TALL, "fro", 0), ValueError, "no vector norm"),
        (lambda: linalg.norm(TALL, 1), ValueError, "one axis or two"),
        (lambda: linalg.pinv(TALL, 0.1, rtol=0.1), ValueError, "cannot both"),
        (lambda: linalg.multi_dot([TALL, WIDE]), ValueError, r"ranks \[3, 3\]"),
        (lambda: linalg.tensorsolve(TALL, TALL[0, 0]), LinAlgError, "no square system"),
        (lambda: linalg.tensordot(TALL, WIDE), ValueError, "differ"),
        (lambda: linalg.matrix_power(SQUARE, 0.5), TypeError, "integer"),
    ],
)
def test_bad_arguments_are_refused(call, error, says):
    with pytest.raises(error, match=says):
        call()
