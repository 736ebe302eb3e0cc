"""Exports functions, and compares their outputs and gradients with PyTorch's own."""

import inspect

import numpy as np
import torch
from numpy.testing import assert_allclose

import cofactor
from cofactor.torch.exporter import export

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
    parts = results.values() if isinstance(results, dict) else results
    return [tensor for part in parts for tensor in flatten(part)]


def as_array(tensor):
    return tensor.detach().resolve_conj().resolve_neg().numpy()


def run(model, inputs, device="cpu"):
    session = cofactor.Session(model, device)
    outputs = session.run(None, {name: as_array(x) for name, x in inputs.items()})
    return dict(zip((output.name for output in session.get_outputs()), outputs, strict=True))


def compare(exported, function, arguments, tolerance=1e-9, device="cpu"):
    """The outputs, and the gradients for random cotangents."""
    model = cofactor.Model(exported.model_proto)
    inputs = {info.name: x for info, x in zip(model.inputs, flatten(arguments), strict=True)}
    varied = {name: x for name, x in inputs.items() if x.is_floating_point() or x.is_complex()}
    for x in varied.values():
        x.requires_grad_()
    results = flatten(function(*arguments))
    expected = {info.name: y for info, y in zip(model.outputs, results, strict=True)}
    smooth = {name: y for name, y in expected.items() if y.requires_grad and varied}
    cotangents = {f"{name}_grad": torch.randn_like(y) for name, y in smooth.items()}
    if smooth:
        gradients = torch.autograd.grad(
            [*smooth.values()], [*varied.values()], [*cotangents.values()], materialize_grads=True
        )
        expected |= {f"{name}_grad": g for name, g in zip(varied, gradients, strict=True)}
        model = cofactor.grad(model, of=smooth)
    actual = run(model, inputs | cotangents, device)
    for name, tensor in expected.items():
        wanted = as_array(tensor)
        absolute = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        assert_allclose(actual[name], wanted, tolerance, absolute, err_msg=name, strict=True)


def check_batched(function, make_arguments, tolerance=1e-9):
    """Traces with a batch of 3 along the first axis of each argument, and compares with 5."""
    traced = make_arguments(3)
    exported = export(function, traced, dynamic_shapes=[{0: "batch"}] * len(traced))
    compare(exported, function, make_arguments(5), tolerance)


def check_cases(cases, dtype, open_axes, tolerance=1e-9):
    """All in one file, which is faster. Each has inputs and outputs that bear its name."""
    parameters = {case: list(inspect.signature(f).parameters) for case, f in cases.items()}
    kinds = {f"{case}.{kind}": kind for case in cases for kind in parameters[case]}

    def results(*tensors):
        given = dict(zip(kinds, tensors, strict=True))
        return {
            f"{case}.{i}": y
            for case, f in cases.items()
            for i, y in enumerate(flatten(f(*(given[f"{case}.{p}"] for p in parameters[case]))))
        }

    traced = tuple(draw(kind, TRACED, dtype) for kind in kinds.values())
    shapes = [
        {i: axis for i, axis in enumerate(INPUTS[kind][0]) if axis in open_axes}
        for kind in kinds.values()
    ]
    names = {"input_names": list(kinds), "output_names": list(results(*traced))}
    exported = export(results, traced, dynamic_shapes=shapes, **names)
    sizes = TRACED | {axis: RUN[axis] for axis in open_axes}
    compare(exported, results, [draw(kind, sizes, dtype) for kind in kinds.values()], tolerance)
