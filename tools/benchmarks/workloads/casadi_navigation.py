"""The step of navigation.py in CasADi, with its Jacobians by automatic differentiation."""

import casadi as ca
from casadi import SX

from . import navigation


def qmul(a: SX, b: SX) -> SX:
    return ca.vertcat(
        a[0] * b[0] - ca.dot(a[1:], b[1:]), a[0] * b[1:] + b[0] * a[1:] + ca.cross(a[1:], b[1:])
    )


def qexp(v: SX) -> SX:
    t2 = ca.sumsqr(v)
    t, small = ca.sqrt(t2), t2 < 1e-12
    return ca.vertcat(
        ca.if_else(small, 1 - t2 / 8, ca.cos(t / 2)),
        ca.if_else(small, 0.5 - t2 / 48, ca.sin(t / 2) / t) * v,
    )


def qrot(q: SX, v: SX) -> SX:
    t = 2 * ca.cross(q[1:], v)
    return v + q[0] * t + ca.cross(q[1:], t)


def boxplus(x: SX, d: SX) -> SX:
    q = qmul(x[6:10], qexp(d[6:9]))
    return ca.vertcat(x[:6] + d[:6], q / ca.norm_2(q), x[10:] + d[9:])


def boxminus(a: SX, b: SX) -> SX:
    return ca.vertcat(
        a[:6] - b[:6], 2 * qmul(ca.vertcat(b[6], -b[7:10]), a[6:10])[1:], a[10:] - b[10:]
    )


def propagate(x: SX, imu: SX) -> SX:
    dt, a = navigation.DT, qrot(x[6:10], imu[:3] - x[10:13]) + navigation.GRAVITY.numpy()
    q = qmul(x[6:10], qexp((imu[3:] - x[13:]) * dt))
    return ca.vertcat(x[:3] + x[3:6] * dt + 0.5 * a * dt**2, x[3:6] + a * dt, q, x[10:])


def antenna(x: SX) -> SX:
    return x[:3] + qrot(x[6:10], ca.DM(navigation.LEVER.numpy()))


def casadi_step() -> ca.Function:
    x, P, imu, gps, d = (SX.sym("s", *shape) for shape in [(16,), (15, 15), (6,), (3,), (15,)])

    def jacobian(y: SX) -> SX:
        return ca.sparsify(ca.substitute(ca.jacobian(y, d), d, SX.zeros(15)))

    x1, R = propagate(x, imu), ca.sparsify(ca.DM(navigation.R_GPS.numpy()))
    F, H = jacobian(boxminus(propagate(boxplus(x, d), imu), x1)), jacobian(antenna(boxplus(x1, d)))
    prior = F @ P @ F.T + ca.diag(navigation.Q_DIAG.numpy())
    K = ca.solve(H @ prior @ H.T + R, H @ prior).T
    A = SX.eye(15) - K @ H
    outputs = [boxplus(x1, K @ (gps - antenna(x1))), ca.densify(A @ prior @ A.T + K @ R @ K.T)]
    return ca.Function("casadi_step", [x, P, imu, gps], outputs, {"cse": True})
