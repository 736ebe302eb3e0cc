"""Inverse kinematics of a 7-joint arm by Levenberg-Marquardt."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.func import jacrev

from .model import Tensors

F64 = torch.float64


DH = [  # a, d, alpha of a Franka Panda (modified convention)
    (0.0, 0.333, 0.0),
    (0.0, 0.0, -math.pi / 2),
    (0.0, 0.316, math.pi / 2),
    (0.0825, 0.0, math.pi / 2),
    (-0.0825, 0.384, -math.pi / 2),
    (0.0, 0.0, math.pi / 2),
    (0.088, 0.107, math.pi / 2),
]


HOME = torch.tensor([0.0, -0.5, 0.0, -2.0, 0.0, 1.6, 0.8], dtype=F64)


def _frames(q: Tensor) -> list[Tensor]:
    frames, T = [], torch.eye(4, dtype=q.dtype)
    for i, (a, d, alpha) in enumerate(DH):
        c, s = torch.cos(q[..., i]), torch.sin(q[..., i])
        ca, sa = math.cos(alpha), math.sin(alpha)
        o, one = torch.zeros_like(c), torch.ones_like(c)
        rows = [c, -s, o, a * one, s * ca, c * ca, -sa * one, -d * sa * one]
        rows += [s * sa, c * sa, ca * one, d * ca * one, o, o, o, one]
        T = T @ torch.stack(rows, -1).unflatten(-1, (4, 4))
        frames.append(T)
    return frames


def _ik_residual(q: Tensor, target: Tensor) -> Tensor:
    error = (_frames(q)[-1][..., :3, :] - target).flatten(-2)
    return torch.cat([error, 1e-3 * (q - HOME)], -1)


def _lm_step(jacobian: Callable[..., Any], q: Tensor, damping: Tensor, target: Tensor) -> Tensors:
    r, J = _ik_residual(q, target), jacobian(q, target)
    A = J.mT @ J + damping[:, None, None] * torch.eye(7, dtype=q.dtype)
    step = -torch.linalg.solve(A, (J.mT @ r[..., None]).squeeze(-1))
    better = _ik_residual(q + step, target).square().sum(-1) < r.square().sum(-1)
    q = torch.where(better[:, None], q + step, q)
    return q, torch.where(better, damping / 5, damping * 4), step.norm(dim=-1)


def _ik(jacobian: Callable[..., Any]) -> Callable[..., Any]:
    def solve(q0: Tensor, target: Tensor) -> Tensors:
        def go_on(i: Tensor, q: Tensor, damping: Tensor, size: Tensor) -> Tensor:
            return (i < 50) & (size.max() > 1e-7)

        def body(i: Tensor, q: Tensor, damping: Tensor, size: Tensor) -> Tensors:
            return i + 1, *_lm_step(jacobian, q, damping, target)

        ones = torch.ones_like(q0[:, 0])
        i, q, _, _ = torch.while_loop(go_on, body, (torch.tensor(0), q0, 1e-2 * ones, ones))
        return q, i

    return solve


def _ik_args(batch: int) -> Tensors:
    g = torch.Generator().manual_seed(0)
    goal = HOME + 0.3 * torch.randn(batch, 7, dtype=F64, generator=g)
    return HOME.repeat(batch, 1), _frames(goal)[-1][:, :3].contiguous()


def ik(batch: int) -> tuple[Callable[..., Any], Tensors]:
    return _ik(torch.vmap(jacrev(_ik_residual))), _ik_args(batch)
