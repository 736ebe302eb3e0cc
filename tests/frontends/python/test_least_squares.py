"""The solver against SciPy, closed forms and finite differences."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from in_c import InC
from numpy.testing import assert_allclose, assert_array_equal

import cofactor as package
from cofactor import least_squares

INF = np.inf
T = np.linspace(0, 4, 12)
LOSSES = ["linear", "soft_l1", "huber", "cauchy", "arctan"]
DECAY = """g (REAL[3] b, REAL[m] t, REAL[m] y) => (REAL[m] r) {
    height, rate, level = Split <num_outputs = 3> (b)
    exponent = Mul(rate, t)  falling = Neg(exponent)  curve = Exp(falling)
    scaled = Mul(height, curve)  f = Add(scaled, level)  r = Sub(f, y) }"""
LINEAR = """g (REAL[n] b, REAL[m,n] a, REAL[m] y) => (REAL[m] r) {
    f = MatMul(a, b)  r = Sub(f, y) }"""


def decay(b, t, y):
    return b[0] * np.exp(-b[1] * t) + b[2] - y


def noisy(seed, outlier=0.0):
    rng = np.random.default_rng(seed)
    truth = rng.uniform([2, 0.5, 0.5], [4, 1.5, 1])
    y = rng.normal(decay(truth, T, 0), 0.1) + outlier * (np.arange(12) == 5)
    return {"b": truth * rng.uniform(0.7, 1.3, 3), "t": T, "y": y}


def runner(model, device="cpu"):
    session = package.Session(model, device)
    names = [output.name for output in session.get_outputs()]
    return lambda **feed: SimpleNamespace(**dict(zip(names, session.run(None, feed), strict=True)))


@pytest.fixture(scope="module")
def solver(parse):
    def make(text, real="double", wrt="b", **options):
        return least_squares(parse(text.replace("REAL", real)), wrt, **options)

    return make


@pytest.fixture
def scalar(solver):
    """Minimises (f(b) - y)² for the nodes that make f."""

    def solve(nodes, b, y, **options):
        text = f"g (REAL[1] b, REAL[1] y) => (REAL[1] r) {{ {nodes}  r = Sub(f, y) }}"
        return runner(solver(text, **options))(b=np.float64([b]), y=np.float64([y]))

    return solve


@pytest.fixture(scope="module")
def scipy_fit(downloaded):
    fit = downloaded("scipy.optimize").least_squares
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "jac": "cs"}
    return lambda feed, **options: fit(
        decay, feed["b"], args=(feed["t"], feed["y"]), **tight, **options
    )


@pytest.mark.parametrize(
    "bounds", [(-INF, INF), ([0, 0, 1.1], [2.5, INF, INF])], ids=["free", "box"]
)
@pytest.mark.parametrize("loss", LOSSES)
def test_it_finds_what_scipy_finds(solver, scipy_fit, loss, bounds):
    options = {"loss": loss, "f_scale": 0.5, "bounds": bounds}
    run = runner(solver(DECAY, **options))
    for seed in range(8):
        feed = noisy(seed, outlier=1 if loss == "linear" else 3)
        feed["b"] = np.clip(feed["b"], *bounds)
        found, expected = run(**feed), scipy_fit(feed, **options)
        assert found.status == 0
        assert_allclose(found.b_solution, expected.x, rtol=1e-6)
        assert_allclose(found.cost, expected.cost, rtol=1e-11)
        if loss == "linear":
            assert_allclose(found.covariance, np.linalg.inv(expected.jac.T @ expected.jac), 1e-5)


@pytest.mark.parametrize(
    ("real", "unit", "tolerance"),
    [
        ("double", 1e-170, 1e-12),
        ("double", 1e170, 1e-12),
        ("float", 1e-25, 1e-4),
        ("float", 1, 1e-4),
    ],
)
def test_units_do_not_matter(solver, real, unit, tolerance):
    feed, units = noisy(0), np.array([unit, 1e6, unit])
    expected = runner(solver(DECAY))(**feed).b_solution
    scaled = {"b": feed["b"] * units, "t": T / 1e6, "y": feed["y"] * unit}
    dtype = np.float32 if real == "float" else np.float64
    found = runner(solver(DECAY, real))(**{key: x.astype(dtype) for key, x in scaled.items()})
    assert found.status == 0
    assert_allclose(found.b_solution / units, expected, rtol=tolerance)


@pytest.mark.parametrize(
    ("dtype", "condition"), [(np.float64, 1e3), (np.float64, 1e11), (np.float32, 1e4)]
)
def test_the_error_grows_with_the_condition_and_not_its_square(solver, dtype, condition):
    run = runner(solver(LINEAR, "float" if dtype == np.float32 else "double"))
    for seed in range(10):
        rng = np.random.default_rng(seed)
        u, _, vh = np.linalg.svd(rng.normal(size=(20, 5)), full_matrices=False)
        s, truth = np.geomspace(1, 1 / condition, 5), rng.normal(size=5)
        a = u * s @ vh
        found = run(b=np.zeros(5, dtype), a=a.astype(dtype), y=(a @ truth).astype(dtype))
        assert found.status == 0
        error = 10 * condition * np.finfo(dtype).eps
        assert_allclose(found.b_solution, truth, atol=error, rtol=0)
        assert_allclose(np.diag(found.covariance), (vh.T**2 / s**2).sum(1), rtol=error + 1e-8)


@pytest.mark.parametrize("rows", [2, 20])
def test_a_singular_jacobian_has_a_solution_and_no_variances(solver, rows):
    run = runner(solver(LINEAR))
    for seed in range(10):
        rng = np.random.default_rng(seed)
        a, y = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 4)), rng.normal(size=rows)
        found = run(b=np.zeros(4), a=a, y=y)
        assert found.status == 0
        assert_allclose(a @ found.b_solution, a @ np.linalg.lstsq(a, y)[0], atol=1e-7)
        assert np.abs(found.b_solution).max() < 1e3
        assert (np.diag(found.covariance) > 1e20).all()


@pytest.mark.parametrize(
    ("nodes", "b", "y", "statuses"),
    [
        ("f = Log(b)", -1, 0, {2}),
        ("f = Sqrt(b)", 0, 1, {2}),  # whose slope is infinite
        ("f = Exp(b)", 0, 0, {1}),
        ("f = Exp(b)", 0, -1, {1, 3}),
        ("f = Reciprocal(b)", 1, 0, {1}),
        ("f = Sqrt(b)", 4, -1, {1, 3}),  # which ends at the edge of its domain
        ("f = Mul(b, b)", 0, 1, {3}),  # a maximum
        ("f = Tanh(b)", 1000, 0.5, {3}),
        ("f = Mul(b, b)", 3, -1, {0}),  # a minimum, where J is 0
    ],
)
def test_the_status_tells_the_truth(scalar, nodes, b, y, statuses):
    assert int(scalar(nodes, b, y).status) in statuses


def test_all_digits_where_a_whole_step_overshoots(solver):
    """From a point outside a circle, Gauss and Newton go four times too far."""
    circle = """g (REAL[1] b, REAL[2] y) => (REAL[2] r) {
        c = Cos(b)  s = Sin(b)  f = Concat <axis = 0> (c, s)  r = Sub(f, y) }"""
    found = runner(solver(circle))(b=np.zeros(1), y=np.array([2.4, 3.2]))
    assert found.status == 0
    assert_allclose(found.b_solution, np.arctan2(4, 3), rtol=1e-14)


def test_a_solution_of_zero_converges_and_an_underflow_does_not(solver, scalar):
    a = np.vander(T, 3)
    found = runner(solver(LINEAR))(b=np.ones(3), a=a, y=np.zeros(12))
    assert found.status == 0
    assert_allclose(found.b_solution, 0, atol=1e-300)
    assert scalar("f = Exp(b)", 0, 0, max_iterations=5000).status != 0


def test_it_stops_when_told(solver):
    feed = noisy(1)
    full = runner(solver(DECAY))(**feed)
    for limit in (0, 2):
        cut = runner(solver(DECAY, max_iterations=limit))(**feed)
        assert (cut.status, cut.iterations) == (1, limit)
        assert_allclose(cut.cost, (decay(cut.b_solution, T, feed["y"]) ** 2).sum() / 2)
    for name in ("ftol", "xtol", "gtol"):
        early = runner(solver(DECAY, **{name: 1e-4}))(**feed)
        assert early.status == 0
        assert early.iterations < full.iterations
        assert_allclose(early.b_solution, full.b_solution, rtol=1e-3)


def test_a_trial_that_fails_a_check_is_only_rejected(scalar):
    root = """axis = Constant <value = int64[1] {0}> ()  matrix = Unsqueeze(b, axis)
        factor = cofactor.linalg.Cholesky(matrix)  f = Squeeze(factor, axis)"""
    found = scalar(root, 100, 0.5)  # The first step ends at -90.
    assert found.status == 0
    assert_allclose(found.b_solution, 0.25, rtol=1e-14)
    table = """zeros = Constant <value = double[4] {0, 0, 0, 0}> ()  i = Cast <to = 7> (b)
        entry = Gather(zeros, i)  square = Mul(b, b)  f = Add(square, entry)"""
    assert_allclose(scalar(table, 0.1, 9).b_solution, 3, rtol=1e-14)  # It ends at 45.
    assert scalar(table, 7, 9).status == 2


def test_each_problem_of_a_batch_is_on_its_own(solver, device):
    feeds = [noisy(seed) for seed in range(70)]
    feeds[3]["y"][0] = feeds[40]["b"][1] = np.nan
    feeds[9]["b"][0] = 0  # which needs QR
    model = solver(DECAY)
    batch = {key: np.stack([feed[key] for feed in feeds]) for key in "by"}
    found = runner(package.vmap(model, "t"), device)(t=T, **batch)
    alone = [run(**feed) for run in [runner(model)] for feed in feeds]
    assert_array_equal(found.status, 2 * np.isin(np.arange(70), [3, 40]))
    assert_allclose(found.b_solution, [x.b_solution for x in alone], rtol=1e-11)
    assert len(set(found.iterations)) > 3

    gradient = package.grad(package.vmap(model, "t"), "t", "b_solution")
    slopes = runner(gradient, device)(t=T, **batch, b_solution_grad=np.ones((70, 3))).t_grad
    one = runner(package.grad(model, "t", "b_solution"))
    assert_allclose(slopes, sum(one(**f, b_solution_grad=np.ones(3)).t_grad for f in feeds), 1e-8)
    assert np.isfinite(slopes).all()


def differences(function, x, step=1e-5):
    units = step * np.eye(len(x))
    return np.stack([(function(x + e) - function(x - e)) / (2 * step) for e in units], -1)


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "cauchy", "f_scale": 0.3}, {"loss": "huber", "bounds": (0, [2, INF, INF])}],
    ids=["plain", "robust", "bounded"],
)
def test_derivatives_agree_with_finite_differences(solver, options):
    model, feed = solver(DECAY.replace("[m]", "[12]"), **options), noisy(2, 3 if options else 1)
    run, results = runner(model), ["b_solution", "cost", "covariance"]
    assert "bounds" not in options or run(**feed).b_solution[0] == 2
    for mode in ("forward", "reverse"):
        found = runner(package.jacobian(model, ["b", "t"], results, mode=mode))(**feed)
        for name in results:
            expected = differences(lambda t, name=name: getattr(run(**feed | {"t": t}), name), T)
            assert_allclose(getattr(found, f"d_{name}_d_t"), expected, rtol=1e-5, atol=1e-7)
            assert not getattr(found, f"d_{name}_d_b").any()
    first = runner(package.jacobian(model, "y", "b_solution"))
    second = runner(package.hessian(model, "y", "b_solution"))(**feed).d2_b_solution_d_y_d_y
    expected = differences(lambda y: first(**feed | {"y": y}).d_b_solution_d_y, feed["y"])
    assert_allclose(second, expected, rtol=1e-5, atol=1e-7)


def test_a_gradient_adds_no_loop(solver):
    def loops(model):
        nodes = onnx.load_from_string(model.to_bytes()).graph.node
        return sum(node.op_type in ("Loop", "Scan") for node in nodes)

    model = solver(DECAY)
    assert loops(package.grad(model, "y")) == loops(package.jvp(model, "y")) == loops(model) == 2


BLOCKS = """g (REAL[2] u, REAL s, REAL[2] y) => (REAL[2] r, REAL prior) <REAL w = {3}> {
    r = Sub(u, y)  prior = Sub(s, w) }"""
TURN = """g (double[2] x, double[1] angle) => (double[2] moved) {
    a, b = Split <num_outputs = 2> (x)  minus = Neg(b)  across = Concat <axis = 0> (minus, a)
    c = Cos(angle)  s = Sin(angle)  p = Mul(x, c)  q = Mul(across, s)  moved = Add(p, q) }"""


def test_blocks_with_a_manifold_a_bound_and_a_weight(solver, parse):
    feed = {"u": np.array([1.0, 0]), "s": np.array(0.0), "y": np.array([0.9, 1.2])}
    options = {"wrt": ["u", "s"], "plus": {"u": parse(TURN)}}
    found = runner(solver(BLOCKS, bounds={"s": (-1, 2)}, **options))(**feed)
    assert (found.status, found.s_solution) == (0, 2)
    assert_allclose(found.u_solution, [0.6, 0.8], rtol=1e-12)
    assert_allclose(found.covariance, np.eye(2), atol=1e-12)
    slopes = runner(package.jacobian(solver(BLOCKS, **options), ["y", "w"]))(**feed)
    assert_allclose(slopes.d_u_solution_d_y, np.outer([-0.8, 0.6], [-0.8, 0.6]) / 1.5)
    assert_allclose(slopes.d_s_solution_d_w, 1)
    assert_allclose(runner(solver(BLOCKS, wrt="w"))(**feed).w_solution, 0, atol=1e-15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrt": "z"}, '"z"'),
        ({"wrt": ["b", "b"]}, "twice"),
        ({"of": "z"}, 'no output "z"'),
        ({"loss": "l2"}, 'not "l2"'),
        ({"f_scale": 0}, "f_scale must be positive"),
        ({"ftol": np.nan}, "ftol must be finite"),
        ({"max_iterations": -1}, "negative: -1"),
        ({"bounds": (1, [2, 0, 2])}, 'bounds 1 and 0 of element 1 of "b"'),
        ({"bounds": ([0, 0], 1)}, "2 bounds on one side, but 3"),
        ({"bounds": (None, 1)}, "infinity for none"),
        ({"bounds": {"t": (0, 1)}}, "the unknowns are"),
        ({"real": "float16"}, "all float32 or all float64"),
    ],
)
def test_bad_options_are_named(solver, options, message):
    with pytest.raises(ValueError, match=message):
        solver(DECAY, **options)


def test_a_plus_must_fit_its_unknown(solver, parse):
    with pytest.raises(ValueError, match=r'`plus` of "b" must take float64\[3\]'):
        solver(DECAY, plus=parse(TURN))
    with pytest.raises(ValueError, match="on a manifold"):
        solver(BLOCKS, wrt="u", plus=parse(TURN), bounds=(0, 1))


def test_the_command_writes_a_solver_that_compiles_to_c(cofactor, parse, solver):
    onnx.save(parse(DECAY.replace("REAL", "double")), "decay.onnx")
    flags = "--wrt b --loss huber --f-scale 0.5 --lower -inf,0,1.1 --upper 9 -o solver.onnx"
    cofactor("least-squares", "decay.onnx", *flags.split())
    cofactor("compile", "solver.onnx", "--dim", "m=12", "-o", "solver.c")
    in_c = InC(Path("solver.c").resolve())
    run = runner(solver(DECAY, loss="huber", f_scale=0.5, bounds=([-INF, 0, 1.1], 9)))
    for feed in (noisy(0, outlier=3), noisy(1) | {"b": np.zeros(3)}):
        (b, cost, covariance, _, status), expected = in_c.run(*feed.values()), run(**feed)
        assert status == expected.status == 0
        assert_allclose(b, expected.b_solution, rtol=1e-10)
        assert_allclose(cost, expected.cost, rtol=1e-12)
        assert_allclose(covariance, expected.covariance, rtol=1e-8)


def test_a_batch_runs_as_one_kernel(cofactor, solver):
    package.vmap(solver(DECAY.replace("[m]", "[12]"))).save("many.onnx")
    plan = cofactor("inspect", "many.onnx", "--plan", "--dim", "batch=1000").stdout
    assert "stage 1 of 1" in plan
    assert plan.count("fused nodes") == 1


def test_pytorch_differentiates_a_batch_of_fits(torch):
    def residuals(height, rate, y, power):
        return height * torch.exp(-rate * torch.tensor(T)) ** power - y

    def solve(y):
        start = (torch.tensor(2.0).double(), torch.tensor(1.0).double())
        return package.torch.least_squares(residuals, start, (y, 2), in_dims=(None, None, 1, None))

    y = torch.tensor(np.stack([noisy(seed)["y"] for seed in range(2)], 1), requires_grad=True)
    assert not solve(y).status.any()
    assert torch.autograd.gradcheck(lambda y: solve(y).x, y, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda y: solve(y).x, y, fast_mode=True)


def test_pytorch_notices_what_the_function_reads(torch):
    target = torch.ones(2)

    def residuals(x):
        return x - target

    assert package.torch.least_squares(residuals, torch.zeros(2)).x.tolist() == [1, 1]
    target += 1
    assert package.torch.least_squares(residuals, torch.zeros(2)).x.tolist() == [2, 2]
    target.requires_grad_()
    with pytest.raises(ValueError, match="pass it in `args`"):
        package.torch.least_squares(residuals, torch.zeros(2))
