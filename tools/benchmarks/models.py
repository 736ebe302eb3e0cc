"""Whole models, from a folder with `torch_models.py` and each `models/NAME/model.onnx`."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .peers import Inputs, NotOfferedError, Prepared, on_torch

# The batch and the target on the CPU, and then on a GPU.
FORWARD_ROWS = [
    ("kalman_filter", (4096, 15), (65536, 30)),
    ("kalman_filter", (1, 50), (1, 100)),
    ("gauss_newton_pose", (4096, 10), (65536, 15)),
    ("kabsch", (4096, 15), (65536, 30)),
    ("point_normals", (512, 15), (512, 10)),
    ("mvdr_beamformer", (512, 5), (8192, 5)),
    ("gaussian_process", (512, 4), (8192, 3)),
]

# These are held against eager PyTorch alone, with one batch on each device.
OTHER_MODELS = [
    "camera_unprojection",
    "gaussian_mixture",
    "glow_step",
    "homography",
    "implicit_diffusion",
    "kalman_scan",
    "lqr_riccati_loop",
    "music_doa",
    "qr_regression",
    "thruster_allocation",
    "triangulation",
    "van_loan_discretisation",
]
OTHER_BATCHES = {"cpu": 2048, "cuda": 16384}
OTHER_TARGET = 5


@dataclass(frozen=True)
class ModelRow:
    folder: Path
    model: str
    count: int
    forward_target: float
    with_gradient: bool
    output: int = -1  # the one that is checked, which has the batch as its first axis

    @property
    def name(self) -> str:
        return f"{self.model}/x{self.count}" + ("/gradient" if self.with_gradient else "")

    @property
    def path(self) -> Path:
        return self.folder / "models" / self.model / "model.onnx"

    def target(self, _device: str) -> float:
        return self.forward_target / (2 if self.with_gradient else 1)

    def _source(self) -> Any:
        sys.path.append(str(self.folder))
        return importlib.import_module("torch_models")

    def inputs(self, _device: str) -> Inputs:
        """With a gradient, those of the model and then a cotangent of ones for each output."""
        given = self._source().make_inputs(self.model, self.count)
        if self.with_gradient:
            module = self._source().build(self.model)
            outputs = zip(module.outputs, module(*given.values()), strict=True)
            given |= {f"{name}_grad": y.new_ones(y.shape) for name, y in outputs}
        return {name: values.numpy() for name, values in given.items()}

    def _function(self, module: Any, inputs: Inputs) -> Any:
        """Gives one output, or the gradient by the first input."""
        import torch

        count = len(inputs) - (len(module.outputs) if self.with_gradient else 0)

        def gradient(*values: Any) -> Any:
            given = [x.detach().requires_grad_(x.is_floating_point()) for x in values[:count]]
            varied = [x for x in given if x.requires_grad]
            return torch.autograd.grad(module(*given), varied, values[count:], allow_unused=True)[0]

        return gradient if self.with_gradient else lambda *values: module(*values)[self.output]

    def result(self, inputs: Inputs) -> str:
        """The name of what `_function` gives."""
        output: str = self._source().MODELS[self.model].outputs[self.output]
        return f"{next(iter(inputs))}_grad" if self.with_gradient else output

    def prepare(self, peer: str, inputs: Inputs, device: str) -> Prepared:
        only_eager = self.with_gradient or self.model in OTHER_MODELS
        if peer != "torch" and (peer != "torch_compile" or only_eager):
            raise NotOfferedError
        import torch

        function = self._function(self._source().build(self.model).to(device), inputs)
        if peer == "torch_compile":
            function = torch.compile(function, dynamic=False)
        return on_torch(function, inputs, device)

    def is_right(self, inputs: Inputs, result: Any) -> bool:
        """Whether the last items of the batch are near PyTorch's in float64."""
        import torch

        module = self._source().build(self.model).double()
        sample = [
            torch.from_numpy(values if name in module.unbatched else values[-64:])
            for name, values in inputs.items()
        ]
        wide = [x.double() if x.is_floating_point() else x for x in sample]
        expected = self._function(module, inputs)(*wide).numpy()
        return bool(np.abs(result[-64:] - expected).max() <= 2e-3 * np.abs(expected).max())


def model_rows(folder: str, device: str) -> list[ModelRow]:
    """None without a folder."""
    if not folder:
        return []
    named = [
        ModelRow(Path(folder), model, *(on_cpu if device == "cpu" else on_gpu), with_gradient)
        for with_gradient in (False, True)
        for model, on_cpu, on_gpu in FORWARD_ROWS
    ]
    return named + [
        ModelRow(Path(folder), model, OTHER_BATCHES[device], OTHER_TARGET, False, output=0)
        for model in OTHER_MODELS
    ]
