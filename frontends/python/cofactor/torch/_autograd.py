"""Runs a program on PyTorch's tensors, under autograd, torch.func, autocast and the tracers.

Each derivative, and each vmap, is another program, and so can be transformed again.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from cofactor import _core
from cofactor._arrays import Array
from cofactor._program import Program
from cofactor.torch._keys import key_of

Inputs = Sequence[Tensor | None]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter, type(None))
_HALF_TYPES = (torch.float16, torch.bfloat16)


class LinAlgError(_core.LinAlgError, torch.linalg.LinAlgError):
    """Is caught as PyTorch's, as NumPy's and as Cofactor's."""


def run(program: Program, arrays: Sequence[Array | None]) -> list[Tensor]:
    """The outputs, and after them any new state."""
    inputs = [x if x is None or isinstance(x, Tensor) else as_tensor(x) for x in arrays]
    if torch._C._is_any_autocast_enabled():
        types = [getattr(torch, dtype) for _, dtype, *_ in program.graph.inputs()]
        inputs = [widened(x, dtype) for x, dtype in zip(inputs, types, strict=False)]
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        outputs = TransformableRun.apply(program, *inputs)
    elif _goes_to_operator(program, inputs):
        outputs = torch.ops.cofactor.run(inputs, key_of(program))
    elif needs_grad(inputs):
        outputs = _Run.apply(program, *inputs)
    else:
        outputs = execute(program, inputs)
    return list(outputs[: len(program.output_names)])


def needs_grad(inputs: Inputs) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)


def as_tensor(array: Array) -> Tensor:
    return torch.tensor(array.copy())  # which has no negative strides


def widened(x: Any, dtype: torch.dtype) -> Any:
    """Undoes autocast, as PyTorch does for its own linear algebra."""
    is_narrow = isinstance(x, Tensor) and x.dtype in _HALF_TYPES and dtype.is_floating_point
    return x.to(dtype) if is_narrow and torch.is_autocast_enabled(x.device.type) else x


def execute(program: Program, inputs: Inputs, with_key: bool = False) -> list[Tensor]:
    try:
        outputs = program.run(list(inputs), with_key=with_key)
    except _core.LinAlgError as error:
        raise LinAlgError(*error.args) from None
    return outputs if type(outputs[0]) is Tensor else [torch.as_tensor(y) for y in outputs]


def _goes_to_operator(program: Program, inputs: Inputs) -> bool:
    """Whether a tracer or a subclass has to see the call."""
    is_watched = torch._C._len_torch_dispatch_stack() or torch._C._is_tracing()
    if not is_watched and all(type(x) in _PLAIN_TYPES for x in inputs):
        return False
    if not program.is_pure and (
        torch._guards.detect_fake_mode(inputs) or get_proxy_mode() or torch._C._is_tracing()
    ):
        raise NotImplementedError("a model with state or random numbers cannot be traced")
    return program.is_pure


def _remember(ctx: Any, program: Program, inputs: Inputs, outputs: Sequence[Tensor]) -> Inputs:
    """Returns what a derivative needs to repeat the run."""
    ctx.program, ctx.count = program, len(inputs)
    # An output that the loss does not use stays out of the gradient: its rule may need more, such
    # as distinct eigenvalues.
    ctx.set_materialize_grads(False)
    if not program.is_pure:
        extras = list(outputs[len(program.output_names) :])
        ctx.mark_non_differentiable(*extras)
        key = [extras.pop()] if program.draws else []
        earlier = dict(enumerate(extras, len(inputs) - len(extras)))
        inputs = [earlier.get(i) if x is None else x for i, x in enumerate(inputs)] + key
    ctx.save_for_backward(*inputs)
    return inputs


def _run_mapped(program: Program, inputs: Inputs, axes: Sequence[int | None]) -> list[Tensor]:
    if not program.is_pure:
        raise NotImplementedError(
            "for a model with state or random numbers, wrap a session of cofactor.vmap(model)"
        )
    moved = [
        x if x is None or axis is None else x.movedim(axis, 0)
        for x, axis in zip(inputs, axes, strict=True)
    ]
    return run(program.mapped(tuple(i for i, axis in enumerate(axes) if axis is not None)), moved)


def _run_derivative(program: Program, inputs: Inputs) -> list[Tensor]:
    """The option `vectorize` of torch.autograd.functional batches tensors in a way of its own."""
    axes = [0 if x is not None and _functorch.is_legacy_batchedtensor(x) else None for x in inputs]
    if 0 not in axes:
        return run(program, inputs)
    plain = [
        x if x is None or axis is None else torch._remove_batch_dim(x, 1, 0, 0)
        for x, axis in zip(inputs, axes, strict=True)
    ]
    return [torch._add_batch_dim(y, 0, 1) for y in _run_mapped(program, plain, axes)]


class _Run(torch.autograd.Function):
    """For backward passes alone. Without `setup_context`, a call binds no signature."""

    @staticmethod
    def forward(ctx: Any, program: Program, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        outputs = tuple(execute(program, inputs, with_key=program.draws))
        _remember(ctx, program, inputs, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        wrt = tuple(i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        given = {i: cotangent for i, cotangent in enumerate(cotangents) if cotangent is not None}
        gradients: list[Tensor | None] = [None] * ctx.count
        if given:
            program = ctx.program.gradient(wrt, tuple(given))
            results = _run_derivative(program, [*inputs, *given.values()])
            for i, gradient in zip(wrt, results, strict=True):
                gradients[i] = gradient.to(inputs[i].device)
        return None, *gradients


class TransformableRun(torch.autograd.Function):
    backward = staticmethod(_Run.backward)

    @staticmethod
    def forward(program: Program, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        """After the outputs come the state that the run started from, and its random key."""
        if not _goes_to_operator(program, inputs):
            return tuple(execute(program, inputs, with_key=program.draws))
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(torch.ops.cofactor.run(inputs, key_of(program)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Sequence[Tensor]) -> None:
        ctx.save_for_forward(*_remember(ctx, inputs[0], inputs[1:], output))
        ctx.outputs = len(output)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        given = {i: tangent for i, tangent in enumerate(tangents) if tangent is not None}
        types = [getattr(torch, dtype) for _, dtype, *_ in ctx.program.graph.outputs()]
        of = tuple(
            i for i, dtype in enumerate(types) if dtype.is_floating_point or dtype.is_complex
        )
        if not given or not of:
            return (None,) * int(ctx.outputs)
        # PyTorch has turned forward mode off here, which would make the tangents of an outer jvp 0.
        with forward_ad._set_fwd_grad_enabled(True):
            inputs = [
                x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors
            ]
            program = ctx.program.tangents(tuple(given), of)
            found = dict(zip(of, _run_derivative(program, [*inputs, *given.values()]), strict=True))
        return tuple(found.get(i) for i in range(ctx.outputs))

    @staticmethod
    def vmap(
        _: Any, in_dims: Sequence[int | None], program: Program, *inputs: Tensor | None
    ) -> tuple[tuple[Tensor, ...], int]:
        return tuple(_run_mapped(program, inputs, in_dims[1:])), 0
