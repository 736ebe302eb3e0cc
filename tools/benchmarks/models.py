"""The rows that time a whole model of workloads/, which is exported here."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from .row import Inputs, NotOfferedError, Prepared
from .runners import on_cofactor, on_jax, on_onnxruntime, on_torch

# At most 1.25 times as long as the rival.
NEAR = 0.8


def _workloads() -> Any:
    for family in ("estimation", "geometry", "learning", "networks", "signals"):
        importlib.import_module(f".workloads.{family}", __package__)
    return importlib.import_module(".workloads.model", __package__)


@functools.cache
def _exported(name: str, sizes: tuple[int, ...]) -> bytes:
    """With an open batch."""
    from cofactor.torch import export

    model, example = _workloads().build(name), _workloads().make_inputs(name, 3, *sizes)
    batched = {key: {0: "batch"} for key in example if key not in model.unbatched}
    exported = export(
        model.for_export(),
        tuple(example.values()),
        input_names=list(example),
        output_names=model.outputs,
        dynamic_axes=batched,
    )
    return bytes(exported.model_proto.SerializeToString())


def _mapped(name: str) -> Any:
    """Exported for one item, and then given its batch by vmap."""
    import cofactor

    model, example = _workloads().build(name), _workloads().make_inputs(name, 1)
    function, is_shared = model.for_export(), [key in model.unbatched for key in example]

    def for_one(*item: Any) -> list[Any]:
        batch = [x if shared else x[None] for x, shared in zip(item, is_shared, strict=True)]
        return [y[0] for y in function(*batch)]

    item = tuple(x if key in model.unbatched else x[0] for key, x in example.items())
    one = cofactor.torch.export(
        for_one, item, input_names=list(example), output_names=model.outputs
    )
    return cofactor.vmap(one.model_proto, shared=model.unbatched)


@dataclass(frozen=True)
class ModelRow:
    model: str
    count: int
    device: str
    ratio: float
    against: tuple[str, ...]
    sizes: tuple[int, ...] = ()  # that the model's inputs take after the batch
    variant: str = ""  # "gradient", "saved" by Cofactor and read again, "vmap" or "by_hand"
    output: int = -1  # the one that is checked, which has the batch as its first axis
    one_thread = False

    @property
    def name(self) -> str:
        return "/".join(
            filter(None, [self.model, *map(str, self.sizes), f"x{self.count}", self.variant])
        )

    def target(self, device: str) -> float | None:
        return self.ratio if device == self.device else None

    def rivals(self, _device: str) -> tuple[str, ...]:
        return self.against

    def inputs(self, _device: str) -> Inputs:
        """With a gradient, those of the model and then a cotangent of ones for each output."""
        given = _workloads().make_inputs(self.model, self.count, *self.sizes)
        if self.variant == "gradient":
            module = _workloads().build(self.model)
            outputs = zip(module.outputs, module(*given.values()), strict=True)
            given |= {f"{name}_grad": y.new_ones(y.shape) for name, y in outputs}
        return {name: values.numpy() for name, values in given.items()}

    def _function(self, module: Any) -> Any:
        """Gives one output, or the gradient by the first input."""
        import torch

        def gradient(*values: Any) -> Any:
            count = len(values) - len(module.outputs)
            given = [x.detach().requires_grad_(x.is_floating_point()) for x in values[:count]]
            varied = [x for x in given if x.requires_grad]
            return torch.autograd.grad(module(*given), varied, values[count:], allow_unused=True)[0]

        return gradient if self.variant == "gradient" else module

    def prepare(self, contender: str, inputs: Inputs, device: str) -> Prepared:
        if contender not in ("cofactor", *self.against):
            raise NotOfferedError
        module = _workloads().build(self.model)
        output = module.outputs[self.output]
        if contender == "cofactor":
            return self._on_cofactor(inputs, output)
        if contender == "batched":
            return on_cofactor(_exported(self.model, self.sizes), inputs, output, device)
        if contender == "onnxruntime":
            return on_onnxruntime(_exported(self.model, self.sizes), inputs, output, device)
        if contender == "jax":
            from .workloads.jax_models import TWINS

            constants = [buffer.numpy() for buffer in module.buffers()]
            return on_jax(TWINS[self.model], [*constants, *inputs.values()], device, self.output)
        if contender == "by_hand":
            from .by_hand import prepare

            return prepare(self.model, module, inputs, self.output, device)
        import torch

        function = self._function(module.to(device))
        torch.backends.cudnn.allow_tf32 = False  # which would keep only ten bits of each factor
        if contender == "torch_compile":
            function = torch.compile(function, dynamic=False)
        return on_torch(lambda *values: self._checked(function(*values)), inputs, device)

    def _checked(self, result: Any) -> Any:
        return result if self.variant == "gradient" else result[self.output]

    def _on_cofactor(self, inputs: Inputs, output: str) -> Prepared:
        import cofactor

        if self.variant == "vmap":
            return on_cofactor(_mapped(self.model), inputs, output, self.device)
        model = cofactor.Model(_exported(self.model, self.sizes))
        if self.variant == "gradient":
            model, output = cofactor.grad(model), f"{next(iter(inputs))}_grad"
        return on_cofactor(
            model.to_bytes() if self.variant == "saved" else model, inputs, output, self.device
        )

    def is_right(self, inputs: Inputs, result: Any) -> bool:
        """Whether the last items of the batch are near PyTorch's in float64."""
        import torch

        module = _workloads().build(self.model).double()
        sample = [
            torch.from_numpy(values if name in module.unbatched else values[-64:])
            for name, values in inputs.items()
        ]
        wide = [x.double() if x.is_floating_point() else x for x in sample]
        expected = self._checked(self._function(module)(*wide)).numpy()
        return bool(np.abs(result[-64:] - expected).max() <= 2e-3 * np.abs(expected).max())


# The batch and the target on the CPU, and then on a GPU.
_MAIN_MODELS = [
    ("kalman_filter", (4096, 15), (65536, 30)),
    ("kalman_filter", (1, 50), (1, 100)),
    ("gauss_newton_pose", (4096, 10), (65536, 15)),
    ("kabsch", (4096, 15), (65536, 30)),
    ("point_normals", (512, 15), (512, 10)),
    ("mvdr_beamformer", (512, 5), (8192, 5)),
    ("gaussian_process", (512, 4), (8192, 3)),
]
_OTHER_MODELS = [
    *("camera_unprojection", "gaussian_mixture", "glow_step", "homography", "implicit_diffusion"),
    *("kalman_scan", "lqr_riccati_loop", "music_doa", "qr_regression", "thruster_allocation"),
    *("triangulation", "van_loan_discretisation"),
]
_NETWORKS = [
    ("mlp", 1),
    ("mlp", 4096),
    ("transformer_block", 1),
    ("transformer_block", 512),
    ("resnet18", 1),
]
# A scan has 1,000 steps, and may take 1.5 times as long as by hand.
_BY_HAND = {
    "cpu": [
        ("kalman_filter", 1),
        ("kalman_filter", 4096),
        ("gauss_newton_pose", 1),
        ("gauss_newton_pose", 4096),
        ("kalman_scan", 1),
        ("kalman_scan", 1024),
    ],
    "cuda": [
        ("kalman_filter", 65536),
        ("gauss_newton_pose", 65536),
        ("kalman_scan", 1),
        ("kalman_scan", 16384),
    ],
}


def model_rows(device: str) -> list[ModelRow]:
    on_cpu, eager = device == "cpu", ("torch",)
    main = [(model, *(cpu if on_cpu else gpu)) for model, cpu, gpu in _MAIN_MODELS]
    rows = [
        ModelRow(model, count, device, ratio, ("torch", "torch_compile", "jax"))
        for model, count, ratio in main
    ]
    rows += [
        ModelRow(model, count, device, ratio / 2, eager, variant="gradient")
        for model, count, ratio in main
    ]
    rows += [
        ModelRow(model, 2048 if on_cpu else 16384, device, 5, eager, output=0)
        for model in _OTHER_MODELS
    ]
    rows += [
        ModelRow(model, count, device, 1 / 1.1, ("batched",), variant="vmap")
        for model, count, _ in [*main, ("kalman_scan", 2048 if on_cpu else 16384, 0)]
        if count > 1
    ]
    for model, count in _BY_HAND[device]:
        ratio, steps = (1 / 1.5, (1000,)) if model == "kalman_scan" else (NEAR, ())
        rows.append(ModelRow(model, count, device, ratio, ("by_hand", "jax"), steps, "by_hand"))
    if not on_cpu:
        middle = [(12, 6), (21, 9), (30, 12), (48, 12)]
        rows += [ModelRow("kalman_step", 16384, device, 5, eager, sizes) for sizes in middle]
    runtime = ("onnxruntime",) if on_cpu else eager
    rows += [ModelRow(model, count, device, NEAR, runtime) for model, count in _NETWORKS]
    return [*rows, ModelRow("resnet18", 1, device, NEAR, runtime, variant="saved")]
