"""An RTS smoother, a UKF and a particle filter, for a target of constant velocity."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._higher_order_ops.scan import scan

from .model import Tensors

F64 = torch.float64


CV = torch.eye(4, dtype=F64) + 0.1 * torch.diag(torch.ones(2, dtype=F64), 2)


class _Smoother(nn.Module):
    """From z (time, batch, 2) to the negative log-likelihood, and the smoothed moments."""

    def __init__(self) -> None:
        super().__init__()
        self.log_q = nn.Parameter(torch.zeros(4, dtype=F64))
        self.log_r = nn.Parameter(torch.zeros(2, dtype=F64))
        self.register_buffer("F", CV.clone())
        self.register_buffer("H", torch.eye(2, 4, dtype=F64))

    def forward(self, z: Tensor) -> Tensors:
        F, H = self.F, self.H
        Q, R = torch.diag(torch.exp(2 * self.log_q)), torch.diag(torch.exp(2 * self.log_r))

        def forward(carry: Tensors, z: Tensor) -> tuple[Tensors, Tensors]:
            m, P = carry
            mp, Pp = F @ m, F @ P @ F.T + Q
            L = torch.linalg.cholesky(H @ Pp @ H.T + R)
            y = z[..., None] - H @ mp
            K = torch.cholesky_solve(H @ Pp, L).mT
            m, P = mp + K @ y, Pp - K @ H @ Pp
            P = 0.5 * (P + P.mT)
            white = torch.linalg.solve_triangular(L, y, upper=False)
            nll = 0.5 * white.square().sum((-2, -1)) + L.diagonal(dim1=-2, dim2=-1).log().sum(-1)
            return (m, P), (m.clone(), P.clone(), nll)

        def backward(carry: Tensors, filtered: Tensors) -> tuple[Tensors, Tensors]:
            (ms, Ps), (m, P) = carry, filtered
            Pp = F @ P @ F.T + Q
            G = torch.linalg.solve(Pp, F @ P).mT
            ms, Ps = m + G @ (ms - F @ m), P + G @ (Ps - Pp) @ G.mT
            return (ms, Ps), (ms.clone(), Ps.clone())

        batch = z.shape[1]
        start = z.new_zeros(batch, 4, 1), torch.eye(4, dtype=z.dtype).repeat(batch, 1, 1)
        last, (m, P, nll) = scan(forward, start, z)
        _, (ms, Ps) = scan(backward, last, (m[:-1], P[:-1]), reverse=True)
        return nll.mean(), torch.cat([ms, m[-1:]]), torch.cat([Ps, P[-1:]])


def _tracks(steps: int, batch: int) -> Tensor:
    """Standard deviations: 0.05, 0.05, 0.2, 0.2 for the process, and 0.3, 1.5 for the sensors."""
    g = torch.Generator().manual_seed(0)
    x, z = torch.zeros(batch, 4, dtype=F64), []
    for _ in range(steps):
        x = x @ CV.T + torch.tensor([0.05, 0.05, 0.2, 0.2]) * torch.randn(
            batch, 4, dtype=F64, generator=g
        )
        z.append(
            x[:, :2] + torch.tensor([0.3, 1.5]) * torch.randn(batch, 2, dtype=F64, generator=g)
        )
    return torch.stack(z)


def _range_bearing(x: Tensor) -> Tensor:
    return torch.stack(
        [torch.hypot(x[..., 0] + 50, x[..., 1]), torch.atan2(x[..., 1], x[..., 0] + 50)], -1
    )


R_RADAR = torch.diag(torch.tensor([0.25, 1e-4], dtype=F64))


UKF_WEIGHTS = torch.tensor([0.2] + [0.1] * 8, dtype=F64)


def ukf(batch: int) -> tuple[Callable[..., Any], Tensors]:
    def step(carry: Tensors, z: Tensor) -> tuple[Tensors, Tensor]:
        m, P = carry
        m, P = m @ CV.T, CV @ P @ CV.T + 0.04 * torch.eye(4, dtype=F64)
        offsets = torch.linalg.cholesky(5 * P).mT
        X = m[:, None] + torch.cat([torch.zeros_like(m[:, None]), offsets, -offsets], 1)
        Z = _range_bearing(X)
        zm = torch.einsum("s,bsi->bi", UKF_WEIGHTS, Z)
        dX, dZ = X - m[:, None], Z - zm[:, None]
        S = torch.einsum("s,bsi,bsj->bij", UKF_WEIGHTS, dZ, dZ) + R_RADAR
        K = torch.einsum("s,bsi,bsj->bij", UKF_WEIGHTS, dX, dZ) @ torch.linalg.inv(S)
        y = z - zm
        y = torch.stack([y[:, 0], torch.remainder(y[:, 1] + math.pi, 2 * math.pi) - math.pi], -1)
        m = m + (K @ y[..., None]).squeeze(-1)
        return (m, P - K @ S @ K.mT), m.clone()

    def run(z: Tensor) -> Tensor:
        batch = z.shape[1]
        return scan(step, (z.new_zeros(batch, 4), torch.eye(4, dtype=F64).repeat(batch, 1, 1)), z)[
            1
        ]

    return run, (_range_bearing(_tracks(1000, batch)),)


def _weights(particles: Tensor, z: Tensor) -> Tensor:
    return torch.softmax(
        -0.5 * ((z - _range_bearing(particles)).square() / R_RADAR.diagonal()).sum(-1), 0
    )


def _particle_args(n: int) -> Tensors:
    g = torch.Generator().manual_seed(0)
    return torch.randn(n, 4, dtype=F64, generator=g), torch.tensor([50.0, 0.0], dtype=F64)


def particles(count: int) -> tuple[Callable[..., Any], Tensors]:
    """Systematic resampling, with the random numbers as inputs."""

    def step(particles: Tensor, z: Tensor, noise: Tensor, u: Tensor) -> Tensors:
        particles = particles @ CV.T + 0.2 * noise
        w, n = _weights(particles, z), particles.shape[0]
        picks = torch.searchsorted(w.cumsum(0), (u + torch.arange(n)) / n).clamp(max=n - 1)
        return particles[picks], w @ particles

    cloud, z = _particle_args(count)
    return step, (cloud, z, cloud.flip(0), torch.tensor(0.3, dtype=F64))


def rts_smoother(batch: int) -> tuple[Callable[..., Any], Tensors]:
    return _Smoother(), (_tracks(1000, batch),)
