"""The rows of programs with loops and Jacobians, beside JAX: in float64, on one thread."""

import importlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .row import Inputs, NotOfferedError, Prepared
from .runners import on_cofactor, on_jax


@dataclass(frozen=True)
class RoboticsRow:
    family: str  # a module of workloads/
    program: str  # a function there, and its twin in jax_robotics.py
    ratio: float
    count: int | None = None
    in_jax: bool = False  # whether we run the twin, by cofactor.jax.jit
    one_thread = True

    @property
    def name(self) -> str:
        prefix = "jax/" if self.in_jax else ""
        return prefix + self.program + (f"/x{self.count}" if self.count else "")

    def target(self, device: str) -> float | None:
        return self.ratio if device == "cpu" else None

    def rivals(self, _device: str) -> tuple[str, ...]:
        return ("jax",)

    def _function_and_arguments(self) -> Any:
        make = getattr(
            importlib.import_module(f".workloads.{self.family}", __package__), self.program
        )
        return make(self.count) if self.count else make()

    def inputs(self, _device: str) -> Inputs:
        return {f"x{i}": x.numpy() for i, x in enumerate(self._function_and_arguments()[1])}

    def prepare(self, contender: str, inputs: Inputs, device: str) -> Prepared:
        if contender == "jax" or (contender == "cofactor" and self.in_jax):
            from .workloads import jax_robotics

            library = None if contender == "jax" else importlib.import_module("cofactor")
            twin = getattr(jax_robotics, self.program)
            return on_jax(twin, list(inputs.values()), device, library=library)
        if contender != "cofactor":
            raise NotOfferedError
        from cofactor.torch import ExportError, export

        try:
            model = export(*self._function_and_arguments(), input_names=list(inputs)).model_proto
        except ExportError as error:
            raise NotOfferedError from error
        return on_cofactor(model, inputs, model.graph.output[0].name, device)

    def is_right(self, _inputs: Inputs, result: Any) -> bool:
        """Whether the first output is that of PyTorch."""
        import torch

        function, arguments = self._function_and_arguments()
        with torch.no_grad():
            expected = function(*arguments)
        first = expected[0] if isinstance(expected, tuple) else expected
        return bool(np.allclose(result, first.numpy(), rtol=1e-5, atol=1e-5))


ROWS = [
    RoboticsRow("tracking", "rts_smoother", 4, 1),
    RoboticsRow("tracking", "ukf", 4, 1),
    RoboticsRow("control", "ilqr", 4),
    RoboticsRow("control", "riccati", 4),
    RoboticsRow("tracking", "rts_smoother", 10, 256),
    RoboticsRow("tracking", "ukf", 10, 256),
    RoboticsRow("navigation", "eskf", 10, 1024),
    RoboticsRow("kinematics", "ik", 10, 256),
    RoboticsRow("tracking", "particles", 1, 10000),
]
ROWS += [replace(row, in_jax=True) for row in ROWS]
