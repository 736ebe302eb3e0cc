"""Each rule gives JAX's results and gradients, also at the edges."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
from jax import lax
from jax.scipy import special
from jax_comparison import agrees, normal

pytestmark = pytest.mark.usefixtures("x64")
EDGES = np.array(
    [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 1e-9, 7.3, 40, 1e20, np.inf, -np.inf, np.nan]
)
SPECIAL = lax.erf, lax.erfc, lax.erf_inv, lax.lgamma, lambda x: lax.digamma(x + 3)
SMOOTH = (
    *(lax.acos, lax.asin, lax.atan, lax.asinh, lax.atanh, lax.sin, lax.cos, lax.tan, lax.sinh),
    *(lax.cosh, lax.tanh, lax.exp, lax.exp2, lax.expm1, lax.log, lax.log1p, lax.sqrt, lax.rsqrt),
    *(lax.cbrt, lax.logistic, lax.square, lambda x: x**-3, lambda x: lax.acosh(2 / x), *SPECIAL),
)
KINKED = (
    *(jnp.abs, jnp.sign, jnp.floor, jnp.ceil, jnp.round, lax.round, jax.nn.relu, jax.nn.softplus),
    *(jax.nn.elu, jax.nn.gelu, lambda x: jnp.clip(x, -1, 1), lambda x: lax.clamp(-1.0, x, 1.0)),
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_at_the_edges(dtype):
    def f(x):
        casts = [x.astype(t) for t in (bool, np.int32, np.uint8, jnp.bfloat16)]
        steps = [g(x.astype(float)) for g in KINKED]
        return [g(x) for g in SMOOTH], steps, casts, jnp.isfinite(x), jnp.signbit(x)

    agrees(f, EDGES.astype(dtype), gradient=False)


def test_gradients_of_functions():
    agrees(lambda x: [g(x) for g in SMOOTH], np.linspace(0.05, 0.95, 7))
    agrees(lambda x: [g(x) for g in KINKED], EDGES[:11])
    agrees(lambda x: (lax.erf_inv(x / 9), lax.erfc(x), lax.lgamma(x + 0.1)), np.arange(-8.0, 9))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tails_keep_their_digits(dtype):
    def f(x):
        return jnp.log(lax.erfc(x)), jnp.log(lax.erf_inv(10 ** (-2 * x))), special.log_ndtr(-x)

    agrees(f, np.linspace(0.1, 8, 50, dtype=dtype), gradient=False)


def test_pairs_of_edges():
    def f(x, y):
        pairs = jnp.arctan2, jnp.fmod, jnp.maximum, jnp.minimum, jnp.power, jnp.hypot, jnp.logaddexp
        orders = lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge
        return [g(x, y) for g in pairs + orders], lax.bitcast_convert_type(
            lax.nextafter(x[:-1], y[:, :-1]), int
        )

    agrees(f, EDGES[:, None], EDGES[None], gradient=False)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint32, np.uint64])
def test_integers(dtype):
    def f(x, y):
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        divisions = lax.div, lax.rem, jnp.floor_divide, jnp.mod
        rest = lax.add, lax.mul, lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.max, lax.lt
        casts = [x.astype(t) for t in (np.uint8, np.int16, np.uint64, np.float32, bool)]
        return (
            [g(x, y) for g in shifts + divisions + rest],
            casts,
            ~x,
            -x,
            abs(x),
            jnp.sign(x),
            x**3,
            x @ y,
            x.sum(),
        )

    limits = np.iinfo(dtype)
    x = np.append(
        np.array([0, 1, -1, 7, -7, 31, 32, 64]).astype(dtype),
        np.array([limits.min, limits.max], dtype),
    )
    agrees(f, x[:, None], x[None], gradient=False)


def test_complex_numbers():
    def f(z, x):
        parts = (
            abs(z),
            jnp.angle(z),
            z.real,
            z.imag,
            z.conj(),
            lax.complex(x, x * x),
            jnp.sign(lax.stop_gradient(z)),
            jnp.sort(jnp.round(x) + 1j * z.imag),
        )
        return (
            parts,
            [g(z) for g in (jnp.exp, jnp.log, jnp.sqrt, jnp.sin, jnp.cos)],
            z**x,
            z.T @ z / z[0],
        )

    agrees(f, normal(3, 4, dtype=complex), normal(4))


def test_shapes():
    def f(x):
        return (
            lax.pad(x, x[0, 0, 0], [(1, -1, 2), (-1, 2, 0), (0, 0, 1)]),
            lax.reshape(x, (4, 6), (2, 0, 1)),
            (x[::-1, 1:, ::3], x.T[1:3] * x.T[0], x[:, :0].sum(1), jnp.tile(x, (2, 1, 2))),
            (jnp.split(x, [1, 3], 2), jnp.unstack(x, axis=1), jnp.stack([x.T, x.T], 1)),
            (
                jnp.roll(x, 1, 2),
                jnp.tril(x),
                jnp.pad(x, 2, "reflect"),
                jnp.diag(x[0, 0]),
                x.trace(),
            ),
            (
                jnp.einsum("abc,dbc->da", x, x[::-1]),
                jnp.einsum("abc,adc->dab", x, x),
                x[0] @ x.T.swapaxes(0, 1),
            ),
        )

    agrees(f, normal(2, 3, 4))


def test_reductions_and_order():
    def f(x):
        sums = jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.var, jnp.argmax, jnp.argmin, jnp.median
        runs = lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp
        return (
            [g(x.T, axis=1) for g in (*sums, special.logsumexp, jnp.sort, jnp.argsort)],
            [g(x, 1, reverse=i % 2 == 0) for i, g in enumerate(runs)],
            ((x > 0).any(0), (x > 0).all(), (x > 0).argmax(1), jnp.lexsort(x), lax.top_k(x, 2)),
            (
                [
                    jnp.searchsorted(jnp.sort(x[0, :n]), x, side)
                    for n in (1, 5)
                    for side in ("left", "right")
                ],
                jax.vmap(jnp.searchsorted)(jnp.sort(x), x),
                jnp.argsort(x, descending=True),
                jnp.nonzero(x > 0, size=5),
            ),
        )

    agrees(f, normal(3, 5))
    agrees(
        f,
        np.array([[1, np.nan, 1, -0.0, 0], [2, 2, -np.inf, 0, -0.0], [0, 1, 1, 1, 1]]),
        gradient=False,
    )


@pytest.mark.parametrize(
    ("indices", "is_constant"),
    [([2, 0, -1], True), ([7, -9, 1], True), ([7, -9, 1], False), ([2], False), ([5], False)],
)
def test_indexing(indices, is_constant):
    def f(x, i):
        i, u = jnp.array(indices) if is_constant else i, x[0, 0, 0] ** 2
        reads = (
            x[i],
            x[:, i, i],
            x[i[:, None], :, i],
            x[i[0]],
            x[..., i[0]],
            x.at[i].get(mode="fill", fill_value=3),
        )
        writes = [getattr(x.at[:, i], how)(u) for how in ("set", "add", "subtract", "min", "max")]
        return (
            (
                reads,
                writes,
                x.at[i, :, i].add(u, mode="clip"),
                x.at[i[0], 1:3].set(x[1, :2]),
                x.at[1, ::2].set(u),
            ),
            lax.dynamic_slice(x, (i[0], 1, i[-1]), (2, 2, 1)),
            lax.dynamic_update_slice(x, x[:2, :, :1] * u, (i[0], 0, i[-1])),
            jax.vmap(
                lambda row, k: (row[k], row.at[k].set(u), lax.dynamic_slice_in_dim(row, k, 2))
            )(x[: len(i)], i),
            (
                jnp.take_along_axis(x[0, : len(i)], i[:, None], 1),
                jnp.bincount(i, length=4),
                (x > 0).at[i].set(True),
            ),
        )

    agrees(f, normal(4, 5, 3), np.array(indices))


def test_repeated_indices():
    agrees(
        lambda x, i: (x.at[i].add(x[:3]), x.at[np.array([1, 1, 0])].multiply(x[:3])),
        normal(4),
        np.array([2, 2, 2]),
        gradient=False,
    )


def test_convolutions_and_pools():
    def f(x, w):
        names = "NHWC", "HWIO", "NHWC"

        def pool(x):
            return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 3, 1), (1, 2, 1, 1), "SAME")

        return (
            lax.conv_general_dilated(x, w, (2, 1), ((1, -1), (0, 2)), (1, 2), (2, 1), names, 2),
            lax.conv_transpose(x[..., :2], w, (2, 2), "SAME"),
            lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
            (
                pool(jnp.round(x) + x - lax.stop_gradient(x)),
                jax.grad(lambda x: (pool(x) ** 2).sum())(x),
            ),
            jax.jvp(pool, (x,), (x * x,)),
            jax.grad(
                lambda w: (
                    lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, names, 2) ** 2
                ).sum()
            )(w),
            jnp.convolve(x[0, :, 0, 0], w[0, 0, 0]),
        )

    agrees(f, normal(2, 7, 5, 4), normal(2, 3, 2, 6))


def test_fourier_transforms():
    def f(x, z):
        fft = jnp.fft
        return (
            fft.fft(z),
            fft.ifft2(z),
            fft.rfft(x),
            fft.rfft2(x),
            fft.irfft(z),
            fft.irfft2(z, (3, 7)),
        )

    agrees(f, normal(2, 3, 5), normal(3, 4, dtype=complex))


@pytest.mark.parametrize("dtype", [float, complex])
def test_linear_algebra(dtype):
    def f(a, b):
        la, h = jnp.linalg, a @ a.conj().mT + jnp.eye(4)
        (w, v), (u, s, vh) = la.eigh(h), la.svd(b, full_matrices=False)
        return (
            (
                la.solve(a, b),
                la.solve(a[0], b[0, :, 0]),
                la.inv(a),
                la.det(a),
                la.slogdet(a),
                jsl.expm(a),
            ),
            (
                la.cholesky(h),
                jsl.cho_solve(jsl.cho_factor(h[0]), b[0]),
                jsl.solve(h[0], b[0], assume_a="pos"),
            ),
            [jsl.solve_triangular(a, b, trans, lower) for trans, lower in [(0, True), (2, False)]],
            (jsl.lu(a[0]), jsl.lu_solve(jsl.lu_factor(a[0]), b[0], 1), la.qr(b), la.pinv(b)),
            (
                w,
                abs(v),
                s,
                u @ vh,
                la.svdvals(a),
                la.lstsq(b[0], a[0])[0],
                jnp.sort(abs(la.eigvals(a))),
            ),
            jax.vmap(la.solve, (None, 2))(a[0], b.transpose(1, 2, 0)),
            jax.jvp(la.inv, (a,), (h,)),
            jax.grad(lambda a: abs(la.solve(a, b)).sum() + abs(la.det(a)).sum())(a),
        )

    agrees(f, normal(2, 4, 4, dtype=dtype), normal(2, 4, 3, dtype=dtype), tolerance=1e-8)


def test_random_numbers():
    def f(key, seed):
        r, (a, b) = jax.random, jax.random.split(key)
        steps = lax.scan(lambda k, _: (r.fold_in(k, 3), r.normal(k, (2,))), r.key(seed), length=3)
        return (
            (r.uniform(a, (2, 3), np.float32), r.randint(b, (4,), -3, 9), r.permutation(a, 6)),
            (jax.vmap(r.bernoulli)(r.split(b, 5)), r.categorical(a, jnp.zeros(9)), steps[1]),
            (r.key_data(steps[0]), r.truncated_normal(r.PRNGKey(seed), -1, 2, (3,))),
        )

    agrees(f, jax.random.key(1), 5, gradient=False)


@pytest.mark.parametrize("wide", [False, True])
def test_loops_and_branches(wide):
    def f(x, n):
        def step(carry, row):
            i, y = carry
            y = lax.cond(y[0] > 0, jnp.sin, lambda y: y * row, y) + x[i] * i
            return (i + 1, y), lax.switch(i - n, [jnp.cos, jnp.exp, jnp.tanh], y)

        return (
            [lax.scan(step, (0, x[0]), x, reverse=reverse) for reverse in (False, True)],
            lax.scan(lambda y, _: (jnp.sin(y), y), x, length=3, reverse=True),
            lax.scan(step, (0, x[0]), x[:0]),
            lax.fori_loop(0, 3, lambda _, y: y @ x[:3], x),
            lax.fori_loop(-2, 7, lambda i, y: y.at[i].set(y[i - 1] * x[i // 2]), x),
        )

    def g(x, n):
        def halve(y):
            return lax.while_loop(lambda c: abs(c[1]) > 0.1, lambda c: (c[0] + 1, c[1] / 2), (0, y))

        return (
            jax.vmap(jax.vmap(halve))(x),
            halve(x[0, 0]),
            lax.fori_loop(0, n, lambda i, y: y + x[i], x[0]),
        )

    with jax.enable_x64(wide):
        x = normal(5, 3, dtype=float if wide else np.float32)
        agrees(f, x, 2)
        agrees(g, x, 4, gradient=False)
