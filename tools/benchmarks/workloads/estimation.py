"""Estimation and control."""

from typing import Any

import torch
from torch import Tensor, linalg, nn, rand, randn
from torch._higher_order_ops.scan import scan

from .model import (
    Model,
    Tensors,
    diag,
    eye,
    mv,
    random_frame,
    random_spd,
    sym,
)


class KalmanFilter(Model, name="kalman_filter"):
    """Constant-velocity tracker in 3-D: 8 steps unrolled, with the textbook inverse."""

    outputs = ("states", "covariance", "log_likelihood")
    unbatched = ("log_q", "log_r")

    def __init__(self) -> None:
        super().__init__()
        self.const(
            A=torch.eye(6) + 0.25 * torch.diag(torch.ones(3), 3),
            H=torch.eye(3, 6) + 0.1 * randn(3, 6),
        )

    def forward(self, z: Tensor, x: Tensor, P: Tensor, log_q: Tensor, log_r: Tensor) -> Tensors:
        Q, R = eye(6, x) * log_q.exp(), eye(3, x) * log_r.exp()
        states, ll = [], x.new_zeros(())
        for t in range(z.shape[1]):
            x = x @ self.A.T
            P = self.A @ P @ self.A.T + Q
            y = z[:, t] - x @ self.H.T
            S = self.H @ P @ self.H.T + R
            Si = linalg.inv(S)
            K = P @ self.H.T @ Si
            x = x + mv(K, y)
            P = (eye(6, x) - K @ self.H) @ P
            ll = ll - 0.5 * ((y * mv(Si, y)).sum(-1) + linalg.slogdet(S).logabsdet)
            states.append(x)
        return torch.stack(states, 1), P, ll

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(
            z=0.5 * randn(b, 8, 3).cumsum(1),
            x0=randn(b, 6),
            P0=random_spd(b, 6),
            log_q=-2 + 0.3 * randn(6),
            log_r=-1 + 0.3 * randn(3),
        )


class KalmanScan(Model, name="kalman_scan"):
    """Tracker in 2-D with a Cholesky update. It is exported as a Scan over the steps."""

    outputs = ("state", "covariance", "log_likelihood", "states")
    unbatched = ("q", "r")

    def __init__(self) -> None:
        super().__init__()
        self.const(
            A=torch.eye(4) + 0.25 * torch.diag(torch.ones(2), 2),
            H=torch.eye(2, 4) + 0.1 * randn(2, 4),
        )

    def step(self, x: Tensor, P: Tensor, ll: Tensor, z: Tensor, q: Tensor, r: Tensor) -> Tensors:
        x = x @ self.A.T
        P = self.A @ P @ self.A.T + eye(4, x) * q
        y = (z - x @ self.H.T).unsqueeze(-1)
        L = linalg.cholesky(sym(self.H @ P @ self.H.T + eye(2, x) * r))
        K = torch.cholesky_solve(self.H @ P, L).mT
        white = linalg.solve_triangular(L, y, upper=False)
        ll = ll - 0.5 * white.square().sum((-1, -2)) - diag(L).log().sum(-1)
        return x + (K @ y).squeeze(-1), sym(P - K @ self.H @ P), ll

    def forward(self, x: Tensor, P: Tensor, ll: Tensor, z: Tensor, q: Tensor, r: Tensor) -> Tensors:
        states = []
        for t in range(z.shape[1]):
            x, P, ll = self.step(x, P, ll, z[:, t], q, r)
            states.append(x)
        return x, P, ll, torch.stack(states, 1)

    def for_export(self) -> Any:
        class Scanned(nn.Module):
            def __init__(self, model: KalmanScan) -> None:
                super().__init__()
                self.model = model

            def forward(
                self, x: Tensor, P: Tensor, ll: Tensor, z: Tensor, q: Tensor, r: Tensor
            ) -> Tensors:
                def step(carry: Tensors, z: Tensor) -> tuple[Tensors, Tensor]:
                    x, P, ll = carry
                    x, P, ll = self.model.step(x, P, ll, z, q, r)
                    return (x, P, ll), x.clone()

                last, states = scan(step, (x, P, ll), z.transpose(0, 1))
                return *last, states.transpose(0, 1)

        return Scanned(self)

    @staticmethod
    def inputs(b: int, steps: int = 12) -> dict[str, Tensor]:
        return dict(
            x0=randn(b, 4),
            P0=random_spd(b, 4),
            ll0=torch.zeros(b),
            z=0.5 * randn(b, steps, 2),
            q=0.1 + 0.1 * rand(4),
            r=0.3 + 0.2 * rand(2),
        )


class KalmanStep(Model, name="kalman_step"):
    """One prediction and update, in which each item has its own matrices."""

    outputs = ("state", "covariance")

    def forward(
        self, x: Tensor, P: Tensor, F: Tensor, Q: Tensor, H: Tensor, R: Tensor, z: Tensor
    ) -> Tensors:
        x, P = mv(F, x), F @ P @ F.mT + Q
        HP = H @ P
        K = linalg.solve(HP @ H.mT + R, HP).mT
        return x + mv(K, z - mv(H, x)), P - K @ HP

    @staticmethod
    def inputs(b: int, n: int = 12, m: int = 6) -> dict[str, Tensor]:
        return dict(
            x=randn(b, n),
            P=random_spd(b, n),
            F=torch.eye(n) + 0.05 * randn(b, n, n),
            Q=0.1 * random_spd(b, n),
            H=randn(b, m, n),
            R=random_spd(b, m),
            z=randn(b, m),
        )


class LqrRiccati(Model, name="lqr_riccati_loop"):
    """Finite-horizon LQR. It is exported as a Scan over the horizon."""

    outputs = ("cost_to_go", "gains")
    unbatched = ("Q", "R")
    horizon = 10
    dtype = torch.float64

    def step(self, P: Tensor, A: Tensor, B: Tensor, Q: Tensor, R: Tensor) -> Tensors:
        K = linalg.solve(R + B.mT @ P @ B, B.mT @ P @ A)
        return Q + A.mT @ P @ (A - B @ K), K

    def forward(self, P: Tensor, A: Tensor, B: Tensor, Q: Tensor, R: Tensor) -> Tensors:
        gains = []
        for _ in range(self.horizon):
            P, K = self.step(P, A, B, Q, R)
            gains.append(K)
        return P, torch.stack(gains)

    def for_export(self) -> Any:
        def scanned(P: Tensor, A: Tensor, B: Tensor, Q: Tensor, R: Tensor) -> Any:
            return scan(lambda P, _: self.step(P, A, B, Q, R), P, Q.new_zeros(self.horizon))

        return scanned

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(
            P_final=random_spd(b, 6),
            A=0.9 * torch.eye(6) + 0.1 * randn(b, 6, 6),
            B=0.5 * randn(b, 6, 2),
            Q=random_spd(6),
            R=random_spd(2),
        )


class VanLoan(Model, name="van_loan_discretisation"):
    """Discrete transition matrix and process noise of dx = A x dt + G dw."""

    outputs = ("transition", "process_noise")

    def forward(self, A: Tensor, G: Tensor, dt: Tensor) -> Tensors:
        block = torch.cat(
            [torch.cat([-A, G @ G.mT], -1), torch.cat([torch.zeros_like(A), A.mT], -1)], -2
        )
        E = linalg.matrix_exp(block * dt[:, None, None])
        phi = E[:, 4:, 4:].mT
        return phi, phi @ E[:, :4, 4:]

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        return dict(
            A=0.7 * randn(b, 4, 4) - 0.3 * torch.eye(4),
            G=0.7 * randn(b, 4, 2),
            dt=torch.logspace(-1.5, 0.2, b),
        )


class ThrusterAllocation(Model, name="thruster_allocation"):
    """Minimum-norm thrust for a wanted wrench, and how well conditioned the layout is."""

    outputs = ("thrust", "condition", "weakest_authority")

    def forward(self, layout: Tensor, health: Tensor, wrench: Tensor) -> Tensors:
        B = layout * health.unsqueeze(1)
        s = linalg.svdvals(B)
        return (
            mv(linalg.pinv(B), wrench).clamp(-1.5, 1.5),
            s[:, 0] / s[:, -1],
            linalg.eigvalsh(B @ B.mT)[:, 0],
        )

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:
        layout = (random_frame(b, 6, 6) * torch.linspace(2.5, 0.7, 6)) @ random_frame(b, 8, 6).mT
        return dict(layout=layout, health=0.85 + 0.15 * rand(b, 8), wrench=randn(b, 6))


class ImplicitDiffusion(Model, name="implicit_diffusion"):
    """Crank-Nicolson advection-diffusion: factor once, solve at each of 4 time steps."""

    outputs = ("u",)
    dtype = torch.float64

    def __init__(self) -> None:
        super().__init__()
        up, down = torch.diag(torch.ones(15), 1), torch.diag(torch.ones(15), -1)
        self.const(d2=up + down - 2 * torch.eye(16), d1=0.5 * (up - down))

    def forward(self, u: Tensor, diffusivity: Tensor, velocity: Tensor) -> Tensors:
        L = 0.5 * (diffusivity.unsqueeze(-1) * self.d2 - velocity.unsqueeze(-1) * self.d1)
        lu, pivots = linalg.lu_factor(eye(16, u) - L)
        u = u.unsqueeze(-1)
        for _ in range(4):
            u = linalg.lu_solve(lu, pivots, u + L @ u)
        return (u.squeeze(-1),)

    @staticmethod
    def inputs(b: int) -> dict[str, Tensor]:  # advection is strong enough to force row swaps
        return dict(
            u0=randn(b, 16), diffusivity=0.1 + 0.3 * rand(b, 16), velocity=6 + 4 * rand(b, 16)
        )
