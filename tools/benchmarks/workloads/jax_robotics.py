"""The programs of tracking.py, control.py, navigation.py and kinematics.py, written in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular

from . import control, kinematics, navigation, tracking

Arrays = tuple[Array, ...]
F, H = tracking.CV.numpy(), np.eye(2, 4)
R_RADAR = tracking.R_RADAR.numpy()


def rts_smoother(z: Array) -> Arrays:
    Q, R = jnp.eye(4), jnp.eye(2)

    def forward(carry: Arrays, z: Array) -> tuple[Arrays, Arrays]:
        m, P = F @ carry[0], F @ carry[1] @ F.T + Q
        L, y = jnp.linalg.cholesky(H @ P @ H.T + R), z - H @ m
        K = cho_solve((L, True), H @ P).T
        m, P = m + K @ y, P - K @ H @ P
        P = 0.5 * (P + P.T)
        white = solve_triangular(L, y, lower=True)
        return (m, P), (m, P, 0.5 * white @ white + jnp.log(jnp.diag(L)).sum())

    def backward(smoothed: Arrays, filtered: Arrays) -> tuple[Arrays, Arrays]:
        m, P = filtered
        predicted = F @ P @ F.T + Q
        G = jnp.linalg.solve(predicted, F @ P).T
        smoothed = m + G @ (smoothed[0] - F @ m), P + G @ (smoothed[1] - predicted) @ G.T
        return smoothed, smoothed

    def track(z: Array, P0: Array) -> Arrays:
        last, (m, P, nll) = lax.scan(forward, (jnp.zeros(4), P0), z)
        ms, Ps = lax.scan(backward, last, (m[:-1], P[:-1]), reverse=True)[1]
        return nll, jnp.concatenate([ms, m[-1:]]), jnp.concatenate([Ps, P[-1:]])

    # A covariance for each track, as in PyTorch.
    nll, means, covariances = jax.vmap(track, (1, 0), 1)(z, jnp.eye(4) + 0 * z[0, :, :1, None])
    return nll.mean(), means, covariances


def _range_bearing(x: Array) -> Array:
    east, north = x[..., 0] + 50, x[..., 1]
    return jnp.stack([jnp.hypot(east, north), jnp.arctan2(north, east)], -1)


def ukf(z: Array) -> Array:
    W = tracking.UKF_WEIGHTS.numpy()

    def step(carry: Arrays, z: Array) -> tuple[Arrays, Array]:
        m, P = F @ carry[0], F @ carry[1] @ F.T + 0.04 * jnp.eye(4)
        offsets = jnp.linalg.cholesky(5 * P).T
        dX = jnp.concatenate([jnp.zeros((1, 4)), offsets, -offsets])
        Z = _range_bearing(m + dX)
        dZ, y = Z - W @ Z, z - W @ Z
        S = dZ.T * W @ dZ + R_RADAR
        K = dX.T * W @ dZ @ jnp.linalg.inv(S)
        m = m + K @ y.at[1].set((y[1] + np.pi) % (2 * np.pi) - np.pi)
        return (m, P - K @ S @ K.T), m

    return jax.vmap(lambda z: lax.scan(step, (jnp.zeros(4), jnp.eye(4)), z)[1], 1, 1)(z)


def particles(cloud: Array, z: Array, noise: Array, u: Array) -> Arrays:
    cloud, n = cloud @ F.T + 0.2 * noise, len(cloud)
    w = jax.nn.softmax(-0.5 * ((z - _range_bearing(cloud)) ** 2 / np.diag(R_RADAR)).sum(-1))
    picks = jnp.searchsorted(jnp.cumsum(w), (u + jnp.arange(n)) / n)
    return cloud[jnp.minimum(picks, n - 1)], w @ cloud


def _cartpole(x: Array, u: Array) -> Array:
    _, angle, v, w = x
    s, c = jnp.sin(angle), jnp.cos(angle)
    t = (u[0] + 0.05 * w**2 * s) / 1.1
    dw = (9.81 * s - c * t) / (0.5 * (4 / 3 - 0.1 * c**2 / 1.1))
    return x + 0.02 * jnp.stack([v, w, t - 0.05 * dw * c / 1.1, dw])


def ilqr(x0: Array, U: Array) -> Arrays:
    CX, CU = control.COST_X.numpy(), control.COST_U.numpy()

    def step(x: Array, plan: Arrays) -> tuple[Array, Arrays]:
        xr, ur, k, K = plan
        u = jnp.clip(ur + k + K @ (x - xr), -30, 30)
        return _cartpole(x, u), (x, u)

    def backward(value: Arrays, stage: Arrays) -> tuple[Arrays, Arrays]:
        (Vx, Vxx), (x, u, A, B) = value, stage
        Quu, Qux = CU + B.T @ Vxx @ B, B.T @ Vxx @ A
        k, K = -jnp.linalg.solve(Quu, CU @ u + B.T @ Vx), -jnp.linalg.solve(Quu, Qux)
        Vxx = CX + A.T @ Vxx @ A + Qux.T @ K
        return (CX @ x + A.T @ Vx + Qux.T @ k, 0.5 * (Vxx + Vxx.T)), (k, K)

    xT, (X, U) = lax.scan(step, x0, (jnp.zeros((50, 4)), U, 0 * U, jnp.zeros((50, 1, 4))))
    for _ in range(5):
        A, B = jax.vmap(jax.jacfwd(_cartpole, (0, 1)))(X, U)
        k, K = lax.scan(backward, (10 * CX @ xT, 10 * CX), (X, U, A, B), reverse=True)[1]
        xT, (X, U) = lax.scan(step, x0, (X, U, k, K))
    return U, X


def riccati(A: Array, B: Array, Q: Array, R: Array) -> Array:
    def body(carry: Arrays) -> Arrays:
        P = carry[0]
        new = Q + A.T @ P @ (A - B @ jnp.linalg.solve(R + B.T @ P @ B, B.T @ P @ A))
        return new, jnp.abs(new - P).max()

    return lax.while_loop(lambda carry: carry[1] > 1e-9, body, (Q, 1.0))[0]


def _qmul(a: Array, b: Array) -> Array:
    vector = a[0] * b[1:] + b[0] * a[1:] + jnp.cross(a[1:], b[1:])
    return jnp.concatenate([(a[0] * b[0] - a[1:] @ b[1:])[None], vector])


def _qexp(v: Array) -> Array:
    t2 = v @ v
    small = t2 < 1e-12
    t = jnp.sqrt(jnp.where(small, 1, t2))
    w = jnp.where(small, 1 - t2 / 8, jnp.cos(t / 2))
    return jnp.concatenate([w[None], jnp.where(small, 0.5 - t2 / 48, jnp.sin(t / 2) / t) * v])


def _qrot(q: Array, v: Array) -> Array:
    t = 2 * jnp.cross(q[1:], v)
    return v + q[0] * t + jnp.cross(q[1:], t)


def _boxplus(x: Array, d: Array) -> Array:
    q = _qmul(x[6:10], _qexp(d[6:9]))
    return jnp.concatenate([x[:6] + d[:6], q / jnp.linalg.norm(q), x[10:] + d[9:]])


def _boxminus(a: Array, b: Array) -> Array:
    dq = _qmul(b[6:10] * np.array([1, -1, -1, -1]), a[6:10])
    return jnp.concatenate([a[:6] - b[:6], 2 * dq[1:], a[10:] - b[10:]])


def _propagate(x: Array, imu: Array) -> Array:
    dt, a = navigation.DT, _qrot(x[6:10], imu[:3] - x[10:13]) + navigation.GRAVITY.numpy()
    q = _qmul(x[6:10], _qexp((imu[3:] - x[13:]) * dt))
    return jnp.concatenate([x[:3] + x[3:6] * dt + 0.5 * dt**2 * a, x[3:6] + a * dt, q, x[10:]])


def _antenna(x: Array) -> Array:
    return x[:3] + _qrot(x[6:10], navigation.LEVER.numpy())


def _eskf_step(x: Array, P: Array, imu: Array, gps: Array) -> Arrays:
    x1, zero, R = _propagate(x, imu), jnp.zeros(15), navigation.R_GPS.numpy()
    F = jax.jacfwd(lambda d: _boxminus(_propagate(_boxplus(x, d), imu), x1))(zero)
    H = jax.jacfwd(lambda d: _antenna(_boxplus(x1, d)))(zero)
    P = F @ P @ F.T + np.diag(navigation.Q_DIAG.numpy())
    K = jnp.linalg.solve(H @ P @ H.T + R, H @ P).T
    A = jnp.eye(15) - K @ H
    return _boxplus(x1, K @ (gps - _antenna(x1))), A @ P @ A.T + K @ R @ K.T


eskf = jax.vmap(_eskf_step)


def _ik_residual(q: Array, target: Array) -> Array:
    T = jnp.eye(4)
    for i, (a, d, alpha) in enumerate(kinematics.DH):
        c, s, ca, sa = jnp.cos(q[i]), jnp.sin(q[i]), np.cos(alpha), np.sin(alpha)
        T = T @ jnp.array(
            [
                [c, -s, 0, a],
                [s * ca, c * ca, -sa, -d * sa],
                [s * sa, c * sa, ca, d * ca],
                [0, 0, 0, 1],
            ]
        )
    return jnp.concatenate([(T[:3] - target).ravel(), 1e-3 * (q - kinematics.HOME.numpy())])


def _lm_step(q: Array, damping: Array, target: Array) -> Arrays:
    r, J = _ik_residual(q, target), jax.jacfwd(_ik_residual)(q, target)
    step = -jnp.linalg.solve(J.T @ J + damping * jnp.eye(7), J.T @ r)
    better = (_ik_residual(q + step, target) ** 2).sum() < r @ r
    return (
        jnp.where(better, q + step, q),
        jnp.where(better, damping / 5, damping * 4),
        jnp.linalg.norm(step),
    )


def ik(q: Array, target: Array) -> Arrays:
    def go_on(carry: Arrays) -> Any:
        return (carry[0] < 50) & (carry[3].max() > 1e-7)

    def body(carry: Arrays) -> Arrays:
        return carry[0] + 1, *jax.vmap(_lm_step)(carry[1], carry[2], target)

    ones = jnp.ones(len(q))
    iterations, q, _, _ = lax.while_loop(go_on, body, (0, q, 1e-2 * ones, ones))
    return q, iterations
