"""Matrix functions and equations, against SciPy and finite differences."""

import numpy as np
import onnx
import pytest
from in_c import InC
from numpy.testing import assert_allclose

import cofactor
from cofactor import LinAlgError, Model, _core, linalg

DTYPES = [np.float64, np.complex128]


@pytest.fixture(scope="module")
def scipy(downloaded):
    return downloaded("scipy.linalg")


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)

    def normal(*shape, dtype=np.float64):
        x = rng.normal(size=shape)
        return x + 1j * rng.normal(size=shape) if dtype == np.complex128 else x

    return normal


def adjoint(a):
    return a.conj().mT


def with_eigenvalues(values, like):
    q = np.linalg.qr(like)[0]
    return q * values @ adjoint(q)


def assert_near(found, expected, tolerance):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("condition", [10, 1e10])
def test_hermitian_functions(scipy, draw, dtype, condition):
    stack = with_eigenvalues(np.geomspace(1, condition, 6), draw(4, 6, 6, dtype=dtype))
    error = 1e-14 * condition
    assert_near(linalg.sqrtmh(stack), np.stack([scipy.sqrtm(a) for a in stack]), error**0.75)
    assert_near(linalg.logmh(stack), np.stack([scipy.logm(a) for a in stack]), error)
    for p in (-0.5, 0.3, 2, -1, 0):
        expected = np.stack([scipy.fractional_matrix_power(a, p) for a in stack])
        assert_near(linalg.powmh(stack, p), expected, error)


def test_a_semidefinite_matrix_has_a_root(draw):
    a = with_eigenvalues([0, 0, 1, 2], draw(50, 4, 4))
    assert_near(linalg.sqrtmh(a) @ linalg.sqrtmh(a), a, 1e-14)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
@pytest.mark.parametrize("side", ["right", "left"])
def test_polar(scipy, draw, dtype, shape, side):
    a = draw(*shape, dtype=dtype) * np.geomspace(1, 1e-4, shape[1])
    for found, expected in zip(linalg.polar(a, side), scipy.polar(a, side), strict=True):
        assert_near(found, expected, 1e-10)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("triangle", "LU")
def test_generalised_eigh(scipy, draw, dtype, triangle):
    a = draw(5, 5, dtype=dtype)
    b = with_eigenvalues(np.geomspace(1, 1e6, 5), draw(5, 5, dtype=dtype))
    w, v = linalg.eigh(a, triangle, b=b)
    expected, vectors = scipy.eigh(a, b, lower=triangle == "L")
    assert_near(w, expected, 1e-9)
    assert_near(np.abs(adjoint(v) @ b @ vectors), np.eye(5), 1e-7)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cholesky_update(draw, dtype):
    a = with_eigenvalues(np.geomspace(1e-8, 1, 5), draw(5, 5, dtype=dtype))
    x = draw(7, 5, dtype=dtype)
    larger = a + x[:, :, None] * x[:, None].conj()
    updated = linalg.cholesky_update(np.linalg.cholesky(a), x)
    assert_near(updated, np.linalg.cholesky(larger), 1e-9)
    back = linalg.cholesky_update(updated, x, downdate=True)
    assert_near(back @ adjoint(back), np.broadcast_to(a, larger.shape), 1e-13)
    assert not np.triu(back, 1).any()
    first = linalg.cholesky_update(np.zeros((5, 5)), x)
    assert_near(first @ adjoint(first), larger - a, 1e-14)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "radius"), [(1, 0.5), (4, 0.999999), (4, 3), (40, 0.9)])
def test_lyapunov(scipy, draw, dtype, n, radius):
    stack, q = draw(3, n, n, dtype=dtype), draw(n, n, dtype=dtype)
    stack *= radius / np.abs(np.linalg.eigvals(stack)).max(-1)[:, None, None]
    expected = np.stack([scipy.solve_discrete_lyapunov(a, q) for a in stack])
    assert_near(linalg.solve_discrete_lyapunov(stack, q), expected, 1e-12 / abs(1 - radius))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("q", "r"), [(1, 1), (1e8, 1), (1e-8, 1), (0, 1), (1, 0)])
def test_riccati(scipy, draw, dtype, q, r):
    stack, b = draw(10, 5, 5, dtype=dtype), draw(5, 2, dtype=dtype)
    q, r = q * with_eigenvalues(np.geomspace(1e-3, 1, 5), stack[0]), r * np.eye(2)
    for a, found in zip(stack, linalg.solve_discrete_are(stack, b, q, r), strict=True):
        assert_near(found, scipy.solve_discrete_are(a, b, q, r), 1e-8)


def test_riccati_of_a_slow_system_in_float32(scipy):
    given = [[1, 0.01], [0, 1]], [[0], [0.01]], np.diag([1, 0]), [[10]]
    found = linalg.solve_discrete_are(*map(np.float32, given))
    assert found.dtype == np.float32
    assert_near(found, scipy.solve_discrete_are(*given), 1e-4)


ONE, EYE = np.ones((1, 1)), np.eye(2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (linalg.sqrtmh, [np.stack([EYE, -EYE])], r"negative eigenvalue.*matrix \[1\]"),
        (linalg.logmh, [0 * EYE], "not positive definite"),
        (linalg.logmh, [np.ones((2, 3))], "needs square matrices"),
        (linalg.powmh, [EYE, np.nan], "finite exponent"),
        (linalg.polar, [np.ones(3)], "Polar needs matrices"),
        (linalg.cholesky_update, [EYE, np.ones(2), True], "not positive definite"),
        (linalg.cholesky_update, [EYE, np.ones(1)], "as long as the factor"),
        (linalg.solve_discrete_lyapunov, [EYE, EYE], "A is not stable"),
        (linalg.solve_discrete_lyapunov, [EYE / 2, ONE], "of one order"),
        (linalg.solve_discrete_are, [2 * ONE, 0 * ONE, ONE, ONE], "no stabilising solution"),
        (linalg.solve_discrete_are, [ONE, ONE, 0 * ONE, ONE], "no stabilising solution"),
        (linalg.solve_discrete_are, [ONE / 2, ONE, -ONE, ONE], "no stabilising solution"),
        (linalg.solve_discrete_are, [EYE, EYE, EYE, ONE], "a square R"),
    ],
)
def test_what_has_no_answer_is_refused(function, arguments, message):
    with pytest.raises(LinAlgError, match=message):
        function(*arguments)


@pytest.mark.parametrize(
    "function",
    [
        linalg.sqrtmh,
        lambda a: linalg.solve_discrete_lyapunov(a, EYE),
        lambda a: linalg.solve_discrete_are(a, EYE, EYE, EYE),
    ],
)
def test_nan_stays_in_its_matrix(function):
    found = function(np.stack([EYE * np.nan, EYE / 2]))
    assert np.isnan(found[0]).all()
    assert_allclose(found[1], function(EYE / 2))
    assert function(np.zeros((0, 2, 2))).shape == (0, 2, 2)


def cases(draw, dtype):
    """By name, a function and its arguments."""
    a, b, x = draw(2, 3, 3, dtype=dtype), draw(3, 2, dtype=dtype), draw(3, dtype=dtype) / 4
    positive, r = with_eigenvalues([1, 2, 4], a), np.eye(2, dtype=dtype)
    factor = np.linalg.cholesky(positive)
    return {
        "sqrtmh": (linalg.sqrtmh, [positive]),
        "logmh": (linalg.logmh, [positive]),
        "powmh": (lambda a: linalg.powmh(a, -0.3), [positive]),
        "polar": (linalg.polar, [a]),
        "tall polar": (linalg.polar, [b]),
        "wide polar": (linalg.polar, [b.T.copy()]),
        "eigh": (lambda a, b: linalg.eigh(a + adjoint(a), b=b + adjoint(b)), [a, positive[0]]),
        "update": (linalg.cholesky_update, [factor, x]),
        "downdate": (lambda *given: linalg.cholesky_update(*given, True), [factor, x]),
        "lyapunov": (linalg.solve_discrete_lyapunov, [a * [[[0.2]], [[2]]], a[0]]),
        "riccati": (linalg.solve_discrete_are, [a / 2, b, positive[0], r]),
    }


@pytest.mark.parametrize("dtype", DTYPES)
def test_gradients_agree_with_finite_differences(torch, draw, dtype):
    for name, (function, arrays) in cases(draw, dtype).items():
        tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
        assert torch.autograd.gradcheck(function, tensors, fast_mode=True), name
        assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True), name


@pytest.mark.parametrize("values", [[4, 4, 4], [1, 3, 3], [1, 3, 3 + 1e-13]])
def test_gradients_are_exact_at_ties(torch, draw, values):
    a = torch.tensor(with_eigenvalues(values, draw(3, 3)), requires_grad=True)
    for function in (linalg.sqrtmh, linalg.logmh, lambda a: linalg.powmh(a, -0.5), linalg.polar):
        assert torch.autograd.gradcheck(function, a, atol=1e-8, rtol=1e-6)
    for function in (linalg.sqrtmh, lambda a: linalg.polar(a).u):
        (first,) = torch.autograd.grad(function(a)[0, 1], a, create_graph=True)
        assert torch.autograd.grad(first[0, 2], a)[0].isnan().all()


def test_they_compile_to_c(draw, tmp_path):
    def all_of_them(inputs):
        a, b, q, r, x = inputs
        return [
            *_core.hermitian_power(q, 0.5),
            *_core.hermitian_log(q),
            *_core.polar(b, False),
            *_core.generalized_eigh(a, q, False),
            *_core.cholesky_update(q, x, False),
            *_core.cholesky_update(q, x, True),
            *_core.solve_discrete_lyapunov(a, q),
            *_core.solve_discrete_riccati(a, b, q, r),
        ]

    q = with_eigenvalues([1, 2, 4], draw(3, 3))
    arrays = a, b, _, r, x = [2 * draw(3, 3), draw(3, 2), q, np.eye(2), draw(3) / 4]
    expected = [
        *(linalg.sqrtmh(q), linalg.logmh(q), *linalg.polar(b), *linalg.eigh(a, b=q)),
        *(linalg.cholesky_update(q, x), linalg.cholesky_update(q, x, True)),
        *(linalg.solve_discrete_lyapunov(a, q), linalg.solve_discrete_are(a, b, q, r)),
    ]
    graph = _core.trace("all", all_of_them, [("float64", array.ndim) for array in arrays])
    proto = onnx.load_from_string(graph.serialize(False))
    for declared, array in zip(proto.graph.input, arrays, strict=True):
        for dim, size in zip(declared.type.tensor_type.shape.dim, array.shape, strict=True):
            dim.dim_value = size
    Model(proto).to_c(tmp_path / "all.c")
    for found, wanted in zip(
        InC(tmp_path / "all.c", "gcc", "-O0").run(*arrays), expected, strict=True
    ):
        assert_near(found, wanted, 1e-11)


def test_they_export_from_pytorch_with_their_derivatives(torch, draw):
    for name, (function, arrays) in cases(draw, np.float64).items():

        def total(*given, function=function):
            results = function(*given)
            return sum(
                y.cos().sum() for y in (results if isinstance(results, tuple) else [results])
            )

        tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
        names = [f"x{i}" for i in range(len(arrays))]
        model = cofactor.torch.export(total, tuple(tensors), input_names=names).model_proto
        expected = [total(*tensors), *torch.autograd.grad(total(*tensors), tensors)]
        session = cofactor.Session(cofactor.jacobian(model, mode="forward"))
        found = session.run(None, dict(zip(names, arrays, strict=True)))
        for y, wanted in zip(found, expected, strict=True):
            assert_allclose(y, wanted.detach(), rtol=1e-8, atol=1e-10, err_msg=name)
