"""Lets PyTorch's autograd go through a program, to any order."""

from collections.abc import Sequence
from typing import Any

import torch

from cofactor._arrays import Array
from cofactor._program import Program


def run_differentiably(program: Program, arrays: Sequence[Array | None]) -> list[torch.Tensor]:
    tensors = [x if x is None or torch.is_tensor(x) else _copy_to_tensor(x) for x in arrays]
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors):
        return list(_Run.apply(program, *tensors))
    return [torch.as_tensor(output) for output in program.run(tensors)]


def _copy_to_tensor(array: Array) -> torch.Tensor:
    return torch.tensor(array.copy())  # which has no negative strides


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, *inputs: torch.Tensor | None) -> tuple[Array, ...]:
        ctx.program = program
        ctx.save_for_backward(*inputs)
        # An output that the loss does not use stays out of the gradient: its rule may need more,
        # such as distinct eigenvalues.
        ctx.set_materialize_grads(False)
        return tuple(program.run(inputs))

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        inputs = ctx.saved_tensors
        wrt = tuple(i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        given = {i: cotangent for i, cotangent in enumerate(cotangents) if cotangent is not None}
        gradients: list[torch.Tensor | None] = [None] * len(inputs)
        if given:
            program = ctx.program.gradient(wrt, tuple(given))
            results = run_differentiably(program, [*inputs, *given.values()])
            for i, gradient in zip(wrt, results, strict=True):
                gradients[i] = gradient.to(inputs[i].device)
        return None, *gradients
