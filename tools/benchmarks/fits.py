"""The rows of least squares, in float64. Each has one rival, since their targets differ."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .row import Inputs, NotOfferedError, Prepared
from .runners import built, on_cofactor, on_jax
from .workloads import fits

# All contenders stop once a step saves less than this part of the cost.
FTOL = 1e-8


def levenberg_marquardt_in_jax(residuals: Callable[..., Any], start: Any, *data: Any) -> Any:
    """On the normal equations, with Nielsen's damping and one Jacobian in each iteration."""
    import jax
    from jax import numpy as jnp
    from jax.scipy.linalg import cho_factor, cho_solve

    def linearise(b: Any) -> Any:
        j, r = jax.jacfwd(lambda x: (residuals(jnp, x, *data),) * 2, has_aux=True)(b)
        return b, r @ r / 2, j.T @ r, j.T @ j

    def iterate(state: Any) -> Any:
        best, damping, growth, count, _ = state
        b, cost, gradient, normal = best
        weights = damping * jnp.diag(normal)
        step = -cho_solve(cho_factor(normal + jnp.diag(weights)), gradient)
        trial = linearise(b + step)
        gain = (cost - trial[1]) / (step @ (weights * step - gradient) / 2)
        best = jax.tree.map(lambda new, old: jnp.where(gain > 0, new, old), trial, best)
        damping *= jnp.where(gain > 0, jnp.maximum(1 / 3, 1 - (2 * gain - 1) ** 3), growth)
        goes_on = (jnp.abs(cost - trial[1]) > FTOL * cost) & (count < 100)
        return best, damping, jnp.where(gain > 0, 2.0, 2 * growth), count + 1, goes_on

    first = (linearise(start), 1e-5, 2.0, 1, True)
    return jax.lax.while_loop(lambda state: state[-1], iterate, first)[0][0]


@dataclass(frozen=True)
class FitRow:
    problem: str  # a function of workloads/fits.py
    count: int
    rival: str
    ratio: float
    one_thread = True

    @property
    def name(self) -> str:
        return f"fit_{self.problem}/x{self.count}/{self.rival}"

    def target(self, device: str) -> float | None:
        return self.ratio if device == "cpu" or self.rival == "jax" else None

    def rivals(self, _device: str) -> tuple[str, ...]:
        return (self.rival,)

    def inputs(self, _device: str) -> Inputs:
        return {"spot": fits.spot_inputs, "pose": fits.pose_inputs}[self.problem](self.count)

    def prepare(self, contender: str, inputs: Inputs, device: str) -> Prepared:
        residuals = getattr(fits, self.problem)
        if contender == "cofactor":
            import torch

            import cofactor

            one = tuple(torch.tensor(x[0]) for x in inputs.values())
            model = cofactor.torch.export(
                lambda *xs: residuals(torch, *xs), one, input_names=list(inputs)
            ).model_proto
            solver = cofactor.vmap(cofactor.least_squares(model, "b", ftol=FTOL))
            return on_cofactor(solver, inputs, "b_solution", device)
        if contender == "jax":
            import jax

            solve = jax.vmap(functools.partial(levenberg_marquardt_in_jax, residuals))
            return on_jax(solve, list(inputs.values()), device)
        if contender == "scipy":
            from scipy import __version__, optimize

            def fit(b: Any, *data: Any) -> Any:
                function = functools.partial(residuals, np)
                return optimize.least_squares(function, b, args=data, method="lm", ftol=FTOL).x

            return Prepared(__version__, lambda: list(map(fit, *inputs.values())))
        if contender not in ("ceres", "tiny_solver"):
            raise NotOfferedError
        in_ceres = ctypes.CDLL(str(built("lib/libceres_fits.so")))[f"fit_{self.problem}"]
        data = np.hstack([x.reshape(self.count, -1) for key, x in inputs.items() if key != "b"])

        def run() -> Any:
            b = inputs["b"].copy()
            in_ceres(b.ctypes, data.ctypes, self.count, contender == "tiny_solver")
            return b

        return Prepared("", run)

    def is_right(self, inputs: Inputs, result: Any) -> bool:
        """Whether a Gauss-Newton step would save under 1e-7 of the cost, in the first problems."""
        for b, _, *data in zip(result[:200], *inputs.values(), strict=False):
            moved = [getattr(fits, self.problem)(np, b + 1e-30j * e, *data) for e in np.eye(len(b))]
            q, r = np.linalg.qr(np.imag(moved).T)[0], moved[0].real
            if not np.sum((r @ q) ** 2) < 1e-7 * (r @ r):
                return False
        return True


ROWS = [
    FitRow(problem, 300 if rival == "scipy" else count, rival, ratio)
    for problem, count in (("spot", 100_000), ("pose", 10_000))
    for rival, ratio in (("ceres", 20), ("tiny_solver", 4), ("jax", 10), ("scipy", 1))
]
