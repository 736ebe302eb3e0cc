"""The main models as a JAX user would write them: for one item, and then `vmap`.

Each function of TWINS takes the PyTorch model's constants and inputs, and gives its outputs.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

Arrays = tuple[Array, ...]


def kalman(z: Array, x: Array, P: Array, q: Array, r: Array, A: Array, H: Array) -> Arrays:
    def step(carry: Arrays, z: Array) -> tuple[Arrays, Array]:
        x, P, ll = carry
        x, P = A @ x, A @ P @ A.T + jnp.diag(q)
        y, L = z - H @ x, jnp.linalg.cholesky(H @ P @ H.T + jnp.diag(r))
        K = cho_solve((L, True), H @ P.T).T
        white = solve_triangular(L, y, lower=True)
        x = x + K @ y
        P = P - K @ H @ P
        return (x, 0.5 * (P + P.T), ll - 0.5 * white @ white - jnp.log(jnp.diag(L)).sum()), x

    (_, P, ll), states = jax.lax.scan(step, (x, P, jnp.zeros(())), z)
    return states, P, ll


def pose(points: Array, observed: Array, weight: Array, R: Array, t: Array) -> Arrays:
    for _ in range(3):
        p = points @ R.T + t
        d = 1 / p[:, 2]
        u, v, o = p[:, 0] * d, p[:, 1] * d, jnp.zeros_like(d)
        J = jnp.concatenate(
            [
                jnp.stack([d, o, -u * d, -u * v, 1 + u * u, -v], -1),
                jnp.stack([o, d, -v * d, -1 - v * v, u * v, u], -1),
            ]
        )
        JtW = J.T * jnp.tile(weight, 2)
        hessian = JtW @ J + 0.25 * jnp.eye(6)
        step = jnp.linalg.solve(
            hessian, JtW @ jnp.concatenate([observed[:, 0] - u, observed[:, 1] - v])
        )
        w = 0.5 * step[3:]
        x, y, z = w
        W = jnp.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        dR = jnp.eye(3) + 2 * (W + W @ W) / (1 + w @ w)
        R, t = dR @ R, dR @ t + step[:3]
    return R, t, jnp.linalg.inv(hessian)


def kalman_filter(
    A: Array, H: Array, z: Array, x: Array, P: Array, log_q: Array, log_r: Array
) -> Any:
    return jax.vmap(lambda z, x, P: kalman(z, x, P, jnp.exp(log_q), jnp.exp(log_r), A, H))(z, x, P)


def kalman_scan(
    A: Array, H: Array, x: Array, P: Array, ll: Array, z: Array, q: Array, r: Array
) -> Arrays:
    states, P, added = jax.vmap(lambda z, x, P: kalman(z, x, P, q, r, A, H))(z, x, P)
    return states[:, -1], P, ll + added, states


def kabsch(src: Array, dst: Array, weight: Array) -> Arrays:
    w = weight / weight.sum()
    cs, cd = w @ src, w @ dst
    U, _, Vh = jnp.linalg.svd((dst - cd).T * w @ (src - cs))
    R = U.at[:, 2].multiply(jnp.sign(jnp.linalg.det(U @ Vh))) @ Vh
    t = cd - R @ cs
    return R, t, jnp.sqrt(w @ ((src @ R.T + t - dst) ** 2).sum(-1))


def point_normals(points: Array, viewpoint: Array, neighbours: Array) -> Arrays:
    patch = points[neighbours]
    c = patch - patch.mean(1, keepdims=True)
    w, V = jnp.linalg.eigh(c.mT @ c / 10)
    n = V[..., 0]
    facing = (n * (viewpoint - points)).sum(-1, keepdims=True)
    return jnp.where(facing > 0, n, -n), w[:, 0] / w.sum(-1)


def mvdr(spectrum: Array, mask: Array) -> Arrays:
    y, m = spectrum[..., 0] + 1j * spectrum[..., 1], mask[:, None]
    adjoint = y.conj().mT
    ratio = jnp.linalg.solve(y * (1 - m) @ adjoint + 0.1 * jnp.eye(4), y * m @ adjoint)
    w = ratio[..., :1] / jnp.trace(ratio, axis1=1, axis2=2)[:, None, None]
    enhanced = (w.conj().mT @ y)[:, 0]
    return (jnp.stack([enhanced.real, enhanced.imag], -1),)


def gaussian_process(
    x: Array, y: Array, x_test: Array, log_lengthscale: Array, log_noise: Array
) -> Arrays:
    def kernel(a: Array, b: Array) -> Array:
        return jnp.exp(-0.5 * ((a[:, None] - b) ** 2).sum(-1))

    x, x_test = x / jnp.exp(log_lengthscale), x_test / jnp.exp(log_lengthscale)
    L = jnp.linalg.cholesky(kernel(x, x) + jnp.exp(log_noise) * jnp.eye(len(x)))
    cross, alpha = kernel(x, x_test), cho_solve((L, True), y)
    ll = -0.5 * y @ alpha - jnp.log(jnp.diag(L)).sum() - 0.5 * len(x) * jnp.log(2 * jnp.pi)
    return ll, cross.T @ alpha, 1 - (solve_triangular(L, cross, lower=True) ** 2).sum(0)


TWINS: dict[str, Callable[..., Any]] = {
    "kalman_filter": kalman_filter,
    "kalman_scan": kalman_scan,
    "gauss_newton_pose": jax.vmap(pose),
    "kabsch": jax.vmap(kabsch),
    "point_normals": jax.vmap(point_normals, (0, 0, None)),
    "mvdr_beamformer": jax.vmap(mvdr),
    "gaussian_process": jax.vmap(gaussian_process, (0, 0, 0, None, None)),
}
