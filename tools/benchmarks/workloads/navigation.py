"""An error-state EKF. x is (p, v, q, accelerometer bias, gyroscope bias), and q is (w, x, y, z)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.func import jacrev

from .model import Tensors

F64 = torch.float64


def _qmul(a: Tensor, b: Tensor) -> Tensor:
    aw, ax, ay, az = a.unbind(-1)
    bw, bx, by, bz = b.unbind(-1)
    return torch.stack(
        [
            aw * bw - ax * bx - ay * by - az * bz,
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
        ],
        -1,
    )


def _qconj(q: Tensor) -> Tensor:
    return torch.cat([q[..., :1], -q[..., 1:]], -1)


def _qexp(v: Tensor) -> Tensor:
    t2 = (v * v).sum(-1, keepdim=True)
    small = t2 < 1e-12
    t = torch.sqrt(torch.where(small, torch.ones_like(t2), t2))
    w = torch.where(small, 1 - t2 / 8, torch.cos(t / 2))
    k = torch.where(small, 0.5 - t2 / 48, torch.sin(t / 2) / t)
    return torch.cat([w, k * v], -1)


def _qrot(q: Tensor, v: Tensor) -> Tensor:
    t = 2 * torch.linalg.cross(q[..., 1:], v)
    return v + q[..., :1] * t + torch.linalg.cross(q[..., 1:], t)


def _skew(v: Tensor) -> Tensor:
    x, y, z = v.unbind(-1)
    o = torch.zeros_like(x)
    return torch.stack([o, -z, y, z, o, -x, -y, x, o], -1).reshape(*v.shape[:-1], 3, 3)


def _qmat(q: Tensor) -> Tensor:
    k = _skew(q[..., 1:])
    return torch.eye(3, dtype=q.dtype) + 2 * q[..., :1, None] * k + 2 * k @ k


DT = 0.01


GRAVITY = torch.tensor([0.0, 0.0, -9.81], dtype=F64)


LEVER = torch.tensor([0.1, 0.0, 0.3], dtype=F64)


Q_DIAG = torch.tensor([1e-8] * 3 + [1e-4] * 3 + [1e-6] * 3 + [1e-8] * 3 + [1e-10] * 3, dtype=F64)


R_GPS = 0.25 * torch.eye(3, dtype=F64)


def _boxplus(x: Tensor, d: Tensor) -> Tensor:
    q = _qmul(x[6:10], _qexp(d[6:9]))
    return torch.cat([x[:6] + d[:6], q / q.norm(), x[10:] + d[9:]])


def _boxminus(a: Tensor, b: Tensor) -> Tensor:
    dq = _qmul(_qconj(b[6:10]), a[6:10])
    return torch.cat([a[:6] - b[:6], 2 * dq[1:], a[10:] - b[10:]])


def _propagate(x: Tensor, imu: Tensor) -> Tensor:
    p, v, q, ba, bg = x.split([3, 3, 4, 3, 3])
    a = _qrot(q, imu[:3] - ba) + GRAVITY
    return torch.cat(
        [p + v * DT + 0.5 * a * DT**2, v + a * DT, _qmul(q, _qexp((imu[3:] - bg) * DT)), ba, bg]
    )


def _antenna(x: Tensor) -> Tensor:
    return x[:3] + _qrot(x[6:10], LEVER)


def _correct(x: Tensor, P: Tensor, F: Tensor, H: Tensor, gps: Tensor) -> Tensors:
    P = F @ P @ F.T + torch.diag(Q_DIAG)
    S = H @ P @ H.T + R_GPS
    K = torch.linalg.solve(S, H @ P).T
    A = torch.eye(15, dtype=P.dtype) - K @ H
    return _boxplus(x, K @ (gps - _antenna(x))), A @ P @ A.T + K @ R_GPS @ K.T


def autodiff_step(jac: Callable[..., Any]) -> Callable[..., Any]:
    def step(x: Tensor, P: Tensor, imu: Tensor, gps: Tensor) -> Tensors:
        zero = torch.zeros(15, dtype=x.dtype)
        x1 = _propagate(x, imu)
        F = jac(lambda d: _boxminus(_propagate(_boxplus(x, d), imu), x1))(zero)
        H = jac(lambda d: _antenna(_boxplus(x1, d)))(zero)
        return _correct(x1, P, F, H, gps)

    return step


def analytic_step(x: Tensor, P: Tensor, imu: Tensor, gps: Tensor) -> Tensors:
    eye = torch.eye(3, dtype=x.dtype)
    R = _qmat(x[6:10])
    Ra = R @ _skew(imu[:3] - x[10:13])
    F = torch.eye(15, dtype=x.dtype)
    F[0:3, 3:6] = eye * DT
    F[0:3, 6:9] = -0.5 * Ra * DT**2
    F[0:3, 9:12] = -0.5 * R * DT**2
    F[3:6, 6:9] = -Ra * DT
    F[3:6, 9:12] = -R * DT
    F[6:9, 6:9] = _qmat(_qexp((imu[3:] - x[13:]) * DT)).T
    F[6:9, 12:15] = -eye * DT
    x1 = _propagate(x, imu)
    H = torch.zeros(3, 15, dtype=x.dtype)
    H[:, 0:3] = eye
    H[:, 6:9] = -_qmat(x1[6:10]) @ _skew(LEVER)
    return _correct(x1, P, F, H, gps)


def eskf_args(*batch: int) -> Tensors:
    g = torch.Generator().manual_seed(0)
    x = 0.1 * torch.randn(*batch, 16, dtype=F64, generator=g)
    x[..., 6] += 1
    x[..., 6:10] /= x[..., 6:10].norm(dim=-1, keepdim=True)
    P = 0.1 * torch.eye(15, dtype=F64).repeat(*batch, 1, 1)
    imu = 0.1 * torch.randn(*batch, 6, dtype=F64, generator=g)
    imu[..., 2] += 9.81
    return x, P, imu, torch.randn(*batch, 3, dtype=F64, generator=g)


def eskf(batch: int) -> tuple[Callable[..., Any], Tensors]:
    return torch.vmap(autodiff_step(jacrev)), eskf_args(batch)
