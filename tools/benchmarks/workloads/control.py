"""Control of a cart-pole."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.scan import scan
from torch.func import jacfwd

from .model import Tensors

F64 = torch.float64


COST_X = torch.diag(torch.tensor([1.0, 10.0, 0.1, 0.1], dtype=F64))


COST_U = 0.01 * torch.eye(1, dtype=F64)


def _cartpole(x: Tensor, u: Tensor) -> Tensor:
    _, angle, v, w = x.unbind(-1)
    s, c = torch.sin(angle), torch.cos(angle)
    t = (u[..., 0] + 0.05 * w**2 * s) / 1.1
    dw = (9.81 * s - c * t) / (0.5 * (4 / 3 - 0.1 * c**2 / 1.1))
    return x + 0.02 * torch.stack([v, w, t - 0.05 * dw * c / 1.1, dw], -1)


def _ilqr(linearise: Callable[..., Any], iterations: int = 5) -> tuple[Callable[..., Any], Tensors]:
    def rollout(x0: Tensor, X: Tensor, U: Tensor, k: Tensor, K: Tensor) -> Tensors:
        def step(x: Tensor, plan: Tensors) -> tuple[Tensor, Tensors]:
            xr, ur, k, K = plan
            u = (ur + k + K @ (x - xr)).clamp(-30, 30)
            return _cartpole(x, u), (x.clone(), u)

        xT, (X, U) = scan(step, x0, (X, U, k, K))
        return xT, X, U

    def backward(value: Tensors, stage: Tensors) -> tuple[Tensors, Tensors]:
        (Vx, Vxx), (x, u, A, B) = value, stage
        Qx, Qu = COST_X @ x + A.T @ Vx, COST_U @ u + B.T @ Vx
        Qxx, Quu, Qux = COST_X + A.T @ Vxx @ A, COST_U + B.T @ Vxx @ B, B.T @ Vxx @ A
        k, K = -torch.linalg.solve(Quu, Qu), -torch.linalg.solve(Quu, Qux)
        Vxx = Qxx + Qux.T @ K
        return (Qx + Qux.T @ k, 0.5 * (Vxx + Vxx.T)), (k, K)

    def solve(x0: Tensor, U: Tensor) -> Tensors:
        n = U.shape[0]
        xT, X, U = rollout(x0, U.new_zeros(n, 4), U, torch.zeros_like(U), U.new_zeros(n, 1, 4))
        for _ in range(iterations):
            A, B = linearise(X, U)
            _, (k, K) = scan(backward, (10 * COST_X @ xT, 10 * COST_X), (X, U, A, B), reverse=True)
            xT, X, U = rollout(x0, X, U, k, K)
        return U, X

    return solve, (torch.tensor([0.2, 0.05, 0.0, 0.0], dtype=F64), torch.zeros(50, 1, dtype=F64))


def _linear_cartpole() -> Tensors:
    A, B = jacfwd(_cartpole, argnums=(0, 1))(torch.zeros(4, dtype=F64), torch.zeros(1, dtype=F64))
    return A.contiguous(), B.contiguous(), COST_X.clone(), COST_U.clone()


def riccati() -> tuple[Callable[..., Any], Tensors]:
    def dare(A: Tensor, B: Tensor, Q: Tensor, R: Tensor) -> Tensor:
        def body(P: Tensor, change: Tensor) -> Tensors:
            K = torch.linalg.solve(R + B.mT @ P @ B, B.mT @ P @ A)
            new = Q + A.mT @ P @ (A - B @ K)
            return new, (new - P).abs().max()

        return torch.while_loop(lambda P, change: change > 1e-9, body, (Q.clone(), Q.new_ones(())))[
            0
        ]

    return dare, _linear_cartpole()


def ilqr() -> tuple[Callable[..., Any], Tensors]:
    return _ilqr(torch.vmap(jacfwd(_cartpole, argnums=(0, 1))))
