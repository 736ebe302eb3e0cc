"""cofactor.jax.jit and cofactor.linalg under JAX's transforms, and the life of their sessions."""

import functools
import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_comparison import agrees, assert_same, normal

import cofactor
from cofactor.jax import ExportError, jit

pytestmark = pytest.mark.usefixtures("x64")


def likelihood(a, z):
    def step(p, row):
        p = jnp.linalg.inv(jnp.linalg.inv(p) + jnp.outer(row, row))
        return p, jax.nn.softplus(row @ jnp.linalg.solve(p, row)) + jnp.linalg.slogdet(p)[1]

    return lax.scan(step, a @ a.T + jnp.eye(2), z)[1].sum()


def test_on_each_device(device, without_gpu):
    """With work of XLA's before and after it, which a run on another stream would not wait for."""

    def chain(f, a, z):
        for _ in range(3):
            values, slopes = jax.vmap(jax.value_and_grad(f), (0, None))(a, z)
            a = jnp.tanh(a + slopes / 8)
        return values, a, jnp.linalg.inv(a + 3 * jnp.eye(2))

    try:
        place = jax.devices(device)[0]
    except RuntimeError:
        without_gpu("JAX finds no GPU")
    a, z = normal(4096, 2, 2), normal(5, 2)
    expected = jax.jit(functools.partial(chain, likelihood))(a, z)
    fast = jax.jit(functools.partial(chain, jit(likelihood)))
    for _ in range(3):  # a GPU replays a plan from its second run on
        values, moved, _ = fast(*jax.device_put((a, z), place))
        inverses = cofactor.linalg.inv(moved + 3 * np.eye(2))
        assert values.devices() == inverses.devices() == {place}
        assert_same((values, moved, inverses), expected, 1e-7)
    assert "callback" not in fast.lower(a, z).as_text()


TRANSFORMS = {
    "grad": lambda f: jax.grad(f, (0, 1)),
    "jacfwd": lambda f: jax.jacfwd(f, (0, 1)),
    "hessian": jax.hessian,
    "grad_of_jvp": lambda f: jax.grad(lambda a, z: jax.jvp(f, (a, z), (a * a, z))[1]),
    "vmaps": lambda f: (
        lambda a, z: jax.vmap(jax.vmap(f, (2, None)), (None, 1))(
            jnp.dstack([a, 2 * a]), jnp.stack([z, -z, z * z], 1)
        )
    ),
    "grad_of_vmap": lambda f: jax.grad(lambda a, z: jax.vmap(f, (None, 0))(a, z[:, None]).sum()),
    "in_scan": lambda f: jax.grad(
        lambda a, z: lax.scan(lambda c, _: (c / f(c, z), c), a, length=2)[0].sum()
    ),
    "transposed_twice": lambda f: (
        lambda a, z: jax.linear_transpose(jax.vjp(f, a, z)[1], 1.0)((a, z))
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_go_through(name):
    transform, arguments = TRANSFORMS[name], (normal(2, 2), normal(3, 2))
    assert_same(
        transform(jit(likelihood))(*arguments), jax.jit(transform(likelihood))(*arguments), 1e-8
    )


def test_forward_mode_of_complex_numbers():
    def f(z):
        return abs(z), jnp.exp(z) * z.conj()

    z = normal(3, dtype=complex)
    assert_same(jax.jvp(jit(f), (z,), (z * z,)), jax.jvp(f, (z,), (z * z,)))


def test_arguments_are_those_of_jax_jit():
    weights, traces = normal(70, 70), []

    def f(tree, power, *, how="sum", scale=1):
        traces.append(how)
        y = getattr(weights @ tree["x"] ** power, how)() * scale
        return {"y": y, "same": tree["x"], "rest": (None, tree["n"] + 1, 2.0, jnp.zeros(0))}

    options = {"static_argnums": 1, "static_argnames": "how"}
    fast, tree = jit(f, **options), {"x": normal(70), "n": 3, "unused": np.ones(2)}
    found = [
        fast(tree, 2, how=how, scale=scale)
        for how, scale in [("max", 2.0), ("max", 3.0), ("min", 3.0)]
    ]
    assert traces == ["max", "min"]
    assert_same(found[2], jax.jit(f, **options)(tree, 2, how="min", scale=3.0))
    with jax.disable_jit():
        assert_same(fast(tree, 2, how="max", scale=3.0), found[1])


def test_closures_keys_and_nesting():
    def outer(compile_, x):
        key = jax.random.key(0)
        inner = compile_(lambda k: (jax.random.split(k)[0], x * jax.random.normal(key, x.shape)))
        new, y = compile_(lambda k: inner(k))(key)
        return (jnp.sin(y) * jax.random.uniform(new)).sum()

    assert_same(*(jax.grad(functools.partial(outer, c))(normal(3)) for c in (jit, jax.jit)))
    agrees(
        lambda a: cofactor.linalg.inv(jnp.sin(a)) @ cofactor.linalg.matrix_power(a, 0), normal(3, 3)
    )


def test_custom_derivatives():
    @jax.custom_jvp
    def steep(x):
        return jnp.round(x)

    steep.defjvp(lambda x, t: (steep(*x), t[0] * x[0] * steep(2 * x[0])))

    @jax.custom_vjp
    def clipped(x, y):
        return x, y

    def backward(_, g):
        size = jnp.sqrt(sum((part**2).sum() for part in g))
        return g[0] / size, g[1] / size

    clipped.defvjp(lambda x, y: ((x, y), None), backward)
    agrees(lambda x, y: (clipped(x * x, y), lax.stop_gradient(x) * x), normal(3), normal(2, 2))
    agrees(
        lambda x: lax.scan(lambda c, row: (steep(c * row) + jnp.zeros(()), c), 1.5, x),
        3 * normal(4),
    )
    assert_same(*(jax.grad(jax.grad(jax.grad(f)))(1.3) for f in (jit(steep), steep)))
    assert_same(*(jax.vmap(jax.grad(f))(normal(5)) for f in (jit(steep), steep)))


def test_iterative_solves_have_implicit_gradients():
    def root(b):
        def newton(f, x):
            return lax.fori_loop(0, 30, lambda _, x: x - f(x) / (3 * x * x + 1), x)

        return lax.custom_root(lambda x: x**3 + x - b, b, newton, lambda g, y: y / g(1.0))

    def f(a, b):
        return jax.scipy.sparse.linalg.cg(lambda x: a @ (a.T @ x) + x, b, tol=1e-12)[0], root(b[0])

    agrees(f, normal(4, 4), normal(4), tolerance=1e-8)


def test_a_failed_factorisation_gives_nan_for_that_matrix():
    a = np.stack([np.eye(2), np.zeros((2, 2))])
    for f in jit(jnp.linalg.cholesky), jit(jnp.linalg.inv), cofactor.linalg.inv:
        y = f(jnp.asarray(a))
        assert np.array_equal(y[0], a[0])
        assert np.isnan(y[1, 0, 0])


@pytest.mark.parametrize(
    ("f", "says"),
    [
        (lambda x: lax.igamma(x, x), '"igamma" at .*test_jax_jit.py:{}.*no rule'),
        (lambda x: jax.debug.print("{}", x) or x, '"debug_print" at .*test_jax_jit.py:{}'),
        (lambda x: lax.map(jnp.i0, x), '(?s)"bessel_i0e".*test_jax_jit.py:{}'),
        (lambda x: x.at[0].apply(jnp.sin), '"scatter" at .*test_jax_jit.py:{}.*apply'),
        (lambda x: jnp.tanh(x * 1j), "tanh at test_jax_jit.py:{}.*complex"),
        (lambda x: x.astype(jnp.float8_e5m2), "test_jax_jit.py:{}.*float8_e5m2"),
        (lambda x: jax.random.uniform(jax.random.key(0, impl="rbg")), ":{}.*key<rbg>"),
    ],
)
def test_refusals_name_the_line(f, says):
    with pytest.raises(ExportError, match=says.format(f.__code__.co_firstlineno)):
        jit(f)(jnp.ones(3))


def test_linalg():
    def f(la, a):
        h = a @ a.mT + jnp.eye(3)
        parts = (
            la.inv(a),
            la.solve(a, np.ones(3, np.float32)),
            la.det(a),
            la.cholesky(h),
            la.eigvalsh(h),
        )
        return sum(
            y.sum() for y in (*parts, la.svdvals(a), la.norm(a), la.pinv(h, 1e-6), la.qr(a)[1])
        )

    with jax.enable_x64(False):
        a = jnp.asarray(normal(2, 3, 3) + 3 * np.eye(3))
        for transform in (lambda g: g, lambda g: jax.jit(jax.vmap(jax.grad(g)))):
            assert_same(
                *(transform(functools.partial(f, la))(a) for la in (cofactor.linalg, jnp.linalg))
            )
        assert_same(cofactor.linalg.inv(2 * jnp.eye(2, dtype=int)), jnp.eye(2) / 2)
        tall = a.reshape(6, 3)
        assert jax.jit(cofactor.linalg.matrix_rank)(tall) == 3
        assert_same(
            *(jax.jit(la.lstsq)(tall, tall[:, 0] ** 2)[:2] for la in (cofactor.linalg, jnp.linalg))
        )
        with pytest.raises(cofactor.LinAlgError, match="square"):
            cofactor.linalg.inv(a[:, :2])


def test_an_executable_outlives_its_function_and_then_frees_it():
    def f(x):
        return jnp.sin(x) * 7

    x, alive = jnp.arange(3.0), weakref.ref(f)
    compiled = jit(f).lower(x).compile()
    del f
    jax.clear_caches()
    gc.collect()
    assert_same(compiled(x), jnp.sin(x) * 7)
    del compiled
    gc.collect()
    assert alive() is None


def test_a_persistent_cache_calls_the_right_model(python, tmp_path):
    script = f"""if True:
        import sys, jax, cofactor
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_compilation_cache_dir", {str(tmp_path)!r})
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        print([int(cofactor.jax.jit(lambda x: x * int(k))(1)) for k in sys.argv[1:]])"""
    assert python("-c", script, "2", "3") == "[2, 3]\n"
    assert list(tmp_path.iterdir())
    assert python("-c", script, "3", "4", "2") == "[3, 4, 2]\n"


def test_importing_cofactor_imports_no_jax(python):
    assert python("-c", "import sys, cofactor; print('jax' in sys.modules)") == "False\n"
