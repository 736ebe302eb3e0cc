"""Exports functions, runs the files with the command, and compares with PyTorch itself."""

import inspect
import subprocess
from pathlib import Path

import numpy as np
import torch
from cofactor.torch.exporter import export
from numpy.testing import assert_allclose

TRACED = {"b": 3, "m": 7, "n": 4, "k": 2}
RUN = {"b": 2, "m": 8, "n": 5, "k": 3}


def positive_definite(x):
    return x @ x.mH + torch.eye(x.shape[-1])


# A case is a function whose parameters are named from this table: their axes, and what is done to
# normal random numbers.
INPUTS = {
    "a": ("bnn", lambda x: x + 3 * torch.eye(x.shape[-1])),
    "c": ("bnn", None),
    "single": ("nn", lambda x: x + 3 * torch.eye(x.shape[-1])),
    "spd": ("bnn", positive_definite),
    "tall": ("bmn", None),
    "wide": ("bnm", None),
    "rhs": ("bnk", None),
    "lhs": ("bkn", None),
    "long_rhs": ("bmk", None),
    "u": ("bm", None),
    "v": ("bn", None),
    "w": ("n", None),
    "x": ("bmn", None),
    "y": ("bmn", None),
    "positive": ("bmn", lambda x: x.abs() + 0.1),
    "unit": ("bmn", lambda x: x.real.tanh()),
    "mask": ("bmn", lambda x: x.real > 0),
    "count": ("bmn", lambda x: (5 * x.real).long()),
    "index": ("bmn", lambda x: x.real.argsort(-1)),
    "rows": ("k", lambda x: torch.arange(len(x)).flip(0)),
    "image": ("b2mn", None),
    "triples": ("bm3", None),
}


def draw(name, sizes, dtype):
    axes, prepare = INPUTS[name]
    x = torch.randn([sizes.get(axis) or int(axis) for axis in axes], dtype=dtype)
    return prepare(x) if prepare else x


def flatten(results):
    if isinstance(results, torch.Tensor):
        return [results]
    return [tensor for part in results for tensor in flatten(part)]


def arrays(tensors):
    return {name: x.detach().resolve_conj().resolve_neg().numpy() for name, x in tensors.items()}


class Runner:
    """Works in the current folder."""

    def __init__(self, programs, device="cpu"):
        self.command = Path(programs, "cofactor")
        self.device = device

    def call(self, *arguments):
        result = subprocess.run([self.command, *arguments], capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stderr)

    def run(self, path, inputs):
        np.savez("in.npz", **arrays(inputs))
        self.call("run", path, "-i", "in.npz", "-o", "out.npz", "--device", self.device)
        return dict(np.load("out.npz"))

    def compare(self, path, function, inputs, names, tolerance):
        """The outputs with these names, and the gradients for random cotangents."""
        varied = {
            name: x.requires_grad_()
            for name, x in inputs.items()
            if x.is_floating_point() or x.is_complex()
        }
        outputs = dict(zip(names, flatten(function(*inputs.values())), strict=True))
        smooth = {name: y for name, y in outputs.items() if y.requires_grad}
        cotangents = {f"{name}_grad": torch.randn_like(y) for name, y in smooth.items()}
        expected = dict(outputs)
        if smooth:
            gradients = torch.autograd.grad(
                [*smooth.values()], [*varied.values()], [*cotangents.values()], allow_unused=True
            )
            for (name, x), gradient in zip(varied.items(), gradients, strict=True):
                expected[f"{name}_grad"] = torch.zeros_like(x) if gradient is None else gradient
            self.call("grad", path, "-o", "grad.onnx", *(f"--of={name}" for name in smooth))
        actual = self.run("grad.onnx" if smooth else path, inputs | cotangents)
        for name, wanted in arrays(expected).items():
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            assert_allclose(
                actual[name], wanted, tolerance, tolerance * scale, err_msg=name, strict=True
            )

    def check(self, function, traced, inputs, dynamic_shapes, tolerance=1e-9):
        """Exports with one list of arguments, and compares with another."""
        inputs = {f"x{i}": x for i, x in enumerate(inputs)}
        names = [f"y{i}" for i in range(len(flatten(function(*traced))))]
        options = {"input_names": list(inputs), "output_names": names}
        export(function, tuple(traced), "model.onnx", dynamic_shapes=dynamic_shapes, **options)
        self.compare("model.onnx", function, inputs, names, tolerance)

    def check_cases(self, cases, dtype=torch.float64, open_axes="bmnk", tolerance=1e-9):
        """All in one file, which is faster. Each has inputs and outputs that bear its name."""
        torch.manual_seed(0)
        parameters = {case: list(inspect.signature(f).parameters) for case, f in cases.items()}
        kinds = {f"{case}.{kind}": kind for case in cases for kind in parameters[case]}

        def results(*tensors):
            given = dict(zip(kinds, tensors, strict=True))
            return {
                f"{case}.{i}": y
                for case, f in cases.items()
                for i, y in enumerate(flatten(f(*(given[f"{case}.{p}"] for p in parameters[case]))))
            }

        def function(*tensors):
            return list(results(*tensors).values())

        traced = [draw(kind, TRACED, dtype) for kind in kinds.values()]
        names = list(results(*traced))
        shapes = [
            {i: axis for i, axis in enumerate(INPUTS[kind][0]) if axis in open_axes}
            for kind in kinds.values()
        ]
        options = {"input_names": list(kinds), "output_names": names, "dynamic_shapes": shapes}
        export(function, tuple(traced), "model.onnx", **options)
        sizes = TRACED | {axis: RUN[axis] for axis in open_axes}
        inputs = {name: draw(kind, sizes, dtype) for name, kind in kinds.items()}
        self.compare("model.onnx", function, inputs, names, tolerance)
