"""Lets PyTorch's autograd go through a program, to any order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from cofactor._arrays import Array
from cofactor._program import Program


def run_differentiably(program: Program, arrays: Sequence[Array | None]) -> list[torch.Tensor]:
    tensors = [x if x is None or torch.is_tensor(x) else _copy_to_tensor(x) for x in arrays]
    given = [x for x in tensors if x is not None]
    if any(forward_ad.unpack_dual(x).tangent is not None for x in given):
        raise NotImplementedError("forward mode is not supported, only backward passes")
    if torch.is_grad_enabled() and any(x.requires_grad for x in given):
        return list(_Run.apply(program, *tensors))
    outputs = program.run(tensors)[: len(program.output_names)]
    return [torch.as_tensor(output) for output in outputs]


def _copy_to_tensor(array: Array) -> torch.Tensor:
    return torch.tensor(array.copy())  # which has no negative strides


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, *inputs: torch.Tensor | None) -> tuple[Array, ...]:
        ctx.program = program

        # An output that the loss does not use stays out of the gradient: its rule may need more,
        # such as distinct eigenvalues.
        ctx.set_materialize_grads(False)
        outputs, count = program.run(inputs, with_key=True), len(program.output_names)
        # The backward pass needs the numbers that this run drew, and the state it started from.
        ctx.key = [outputs.pop()] if program.session.draws() else []
        earlier = dict(enumerate(outputs[count:], len(inputs) - len(program.state_names)))
        ctx.save_for_backward(*(earlier.get(i) if x is None else x for i, x in enumerate(inputs)))
        return tuple(outputs[:count])

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        inputs = ctx.saved_tensors
        wrt = tuple(i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        given = {i: cotangent for i, cotangent in enumerate(cotangents) if cotangent is not None}
        gradients: list[torch.Tensor | None] = [None] * len(inputs)
        if given:
            program = ctx.program.gradient(wrt, tuple(given))
            results = run_differentiably(program, [*inputs, *ctx.key, *given.values()])
            for i, gradient in zip(wrt, results, strict=True):
                gradients[i] = gradient.to(inputs[i].device)
        return None, *gradients
