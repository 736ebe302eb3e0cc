"""Runs the samples of PyTorch's own database of operators through the exporter."""

import warnings
from unittest import mock

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import cofactor
from cofactor.torch.exporter import export

OPERATORS = {
    op.full_name: op
    for op in op_db
    if torch.float64 in op.supported_dtypes("cpu") and not op.name.startswith("jiterator")
}  # those need a GPU
del OPERATORS["as_strided.partial_views"]  # its samples read the storage beyond their tensors
TOLERANCES = {"float64": 1e-7, "float32": 2e-4}


def _is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def _phase_free(vectors):
    return vectors.abs().square()


def _by_eigenvalue(values, *vectors):
    order = (values.real.detach().round(decimals=6) * 1e6 + values.imag.detach().sign()).argsort()
    columns = [_phase_free(v).gather(-1, order.unsqueeze(-2).expand_as(v)) for v in vectors]
    return values.gather(-1, order), *columns


def _singular(u, s, vh):
    k = s.shape[-1]
    return _phase_free(u[..., :k]), s, _phase_free(vh[..., :k, :])


# The part of a result that its function defines.
DEFINED_PART = {
    "linalg.eig": lambda y: _by_eigenvalue(*y),
    "linalg.eigvals": _by_eigenvalue,
    "linalg.eigh": lambda y: (y[0], _phase_free(y[1])),
    "linalg.svd": lambda y: _singular(*y),
    "svd": lambda y: _singular(y[0], y[1], y[2].mH),
    **dict.fromkeys(
        [
            "empty",
            "empty_like",
            "empty_permuted",
            "empty_strided",
            "new_empty",
            "new_empty_strided",
        ],
        torch.zeros_like,
    ),
}


class Sample:
    """One call of an operator, as a function of its tensors."""

    def __init__(self, op, sample):
        self._op = op
        self._leaves, self._tree = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [x.detach().clone() for x in self._leaves if torch.is_tensor(x)]
        self.summary = sample.summary()

    def __call__(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(x) else x for x in self._leaves]
        first, args, kwargs = pytree.tree_unflatten(leaves, self._tree)
        with mock.patch("torch.manual_seed"):  # which the database calls before a random operator
            results = self._op(first, *args, **kwargs)
        results = DEFINED_PART.get(self._op.full_name, lambda y: y)(results)
        return [torch.as_tensor(y) for y in pytree.tree_leaves(results) if y is not None]

    def gradients(self):
        """Random cotangents and PyTorch's gradients, by position. Empty if it has none."""
        xs = [x.clone() for x in self.tensors]
        varied = {i: x.requires_grad_() for i, x in enumerate(xs) if _is_inexact(x)}
        try:
            ys = {i: y for i, y in enumerate(self(*xs)) if y.requires_grad}
            seeds = {i: torch.randn_like(y) for i, y in ys.items()}
            found = torch.autograd.grad(
                [*ys.values()], [*varied.values()], [*seeds.values()], allow_unused=True
            )
        except RuntimeError:
            return {}, {}
        return seeds, {i: g for i, g in zip(varied, found, strict=True) if g is not None}

    def differences(self, position, seeds):
        """The gradient by central differences."""

        def loss(change):
            ys = self(
                *(x + change if i == position else x.clone() for i, x in enumerate(self.tensors))
            )
            return sum((ys[i].conj() * seed).real.sum() for i, seed in seeds.items())

        x = self.tensors[position]
        steps = 1e-5 * torch.eye(x.numel(), dtype=x.dtype).reshape(-1, *x.shape)
        return torch.stack([(loss(h) - loss(-h)) / 2e-5 for h in steps]).reshape(x.shape)


def samples_of(name, dtype=torch.float64):
    torch.manual_seed(0)
    op = OPERATORS[name]
    return [Sample(op, sample) for sample in op.sample_inputs("cpu", dtype)]


def _array(tensor):
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _assert_close(actual, wanted, label, inputs):
    """To the precision of the coarsest type among the result and the inputs."""
    wanted = _array(wanted)
    tolerance = TOLERANCES.get(wanted.real.dtype.name, 0)
    if tolerance and any(x.dtype == torch.float32 for x in inputs):
        tolerance = TOLERANCES["float32"]
    absolute = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    assert_allclose(_array(actual), wanted, tolerance, absolute, err_msg=label, strict=True)


def check(sample):
    """Raises ExportError, or compares the outputs, and the gradients where PyTorch's are finite.

    Some of its gradients are not the derivative, as in the unread triangle of `cholesky_solve`. So
    one that differs must agree with finite differences.
    """
    with warnings.catch_warnings(action="ignore"):
        names = [f"x{i}" for i in range(len(sample.tensors))]
        model = cofactor.Model(export(sample, sample.tensors, input_names=names).model_proto)
        expected = sample(*(x.clone() for x in sample.tensors))
        is_random = b"Random" in model.to_bytes()
        seeds, gradients = sample.gradients()
    feeds = dict(zip(names, sample.tensors, strict=True))
    outputs = map(torch.as_tensor, cofactor.Session(model).run(None, feeds))
    for i, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if not is_random:  # test_sampling.py has the distributions
            _assert_close(actual, wanted, f"output {i} of {sample.summary}", sample.tensors)
    if is_random or not gradients:
        return
    seeded = {model.outputs[i].name: seed for i, seed in seeds.items()}
    backward = cofactor.Session(cofactor.grad(model, of=seeded, wrt=[names[i] for i in gradients]))
    feeds |= {f"{name}_grad": seed for name, seed in seeded.items()}
    found = backward.run([f"{names[i]}_grad" for i in gradients], feeds)
    for actual, (i, wanted) in zip(found, gradients.items(), strict=True):
        wanted = wanted.to_dense().clone()
        label = f"gradient {i} of {sample.summary}"
        try:
            is_defined = wanted.isfinite() & ~sample.tensors[i].isnan()
            _assert_close(actual.where(is_defined, wanted), wanted, label, sample.tensors)
        except AssertionError:
            _assert_close(actual, sample.differences(i, seeds), label, sample.tensors)
