"""The operator cofactor::run, which stands for a program in the graphs that PyTorch traces."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from cofactor._program import Program
from cofactor.torch._autograd import Inputs, TransformableRun, execute, needs_grad, run
from cofactor.torch._keys import program_of


def _compute(inputs: Inputs, key: str) -> list[Tensor]:
    return execute(program_of(key), inputs)


def _differentiate(inputs: Inputs, key: str) -> list[Tensor]:
    """torch.library.register_autograd would drop the tangents of forward mode."""
    if needs_grad(inputs) or forward_ad._current_level >= 0:
        return list(TransformableRun.apply(program_of(key), *inputs))
    with torch._C._AutoDispatchBelowAutograd():
        return list(torch.ops.cofactor.run(inputs, key))


def run_by_key(inputs: Inputs, key: str) -> list[Tensor]:
    return run(program_of(key), inputs)


def _output_shapes(program: Program, inputs: Inputs) -> list[Sequence[Any]]:
    """Where open sizes leave that of an output unknown, they are fixed: first those of the
    matrices, then those of the batch. What is still unknown then depends on data."""
    sizes = {str(n): n for x in inputs if x is not None for n in x.shape}

    def spell(x: Tensor, fixed_axes: int) -> list[int | str]:
        return [
            int(n) if axis >= x.ndim - fixed_axes or str(n).isdigit() else str(n)
            for axis, n in enumerate(x.shape)
        ]

    for fixed_axes in (0, 2, 64):
        given = [None if x is None else spell(x, fixed_axes) for x in inputs]
        found = [shape for _, _, shape, _ in program.graph.outputs_for(given)]
        if all(
            shape is not None and all(isinstance(n, int) or n in sizes for n in shape)
            for shape in found
        ):
            break

    def size(n: int | str | None) -> Any:
        if isinstance(n, int):
            return n
        return sizes[n] if n in sizes else torch.library.get_ctx().new_dynamic_size()

    if None in found:
        raise NotImplementedError("a model whose outputs have no fixed rank cannot be traced")
    return [list(map(size, shape or ())) for shape in found]


def _pretend(inputs: Inputs, key: str) -> list[Tensor]:
    program = program_of(key)
    devices = [x.device for x in inputs if x is not None]
    homes = [d for d in devices if d.type == "meta" or (d.type, d.index) == ("cuda", program.gpu)]
    return [
        torch.empty(shape, dtype=getattr(torch, dtype), device=homes[0] if homes else "cpu")
        for shape, (_, dtype, *_) in zip(
            _output_shapes(program, inputs), program.graph.outputs(), strict=True
        )
    ]


_LIBRARY = torch.library.Library("cofactor", "FRAGMENT")
_LIBRARY.define("run(Tensor?[] inputs, str program) -> Tensor[]")
_LIBRARY.impl("run", _compute, "CompositeExplicitAutograd")
_LIBRARY.impl("run", _differentiate, "Autograd")
_LIBRARY.impl("run", run_by_key, "FuncTorchDynamicLayerFrontMode")  # under torch.func
torch.library.register_fake("cofactor::run", _pretend, lib=_LIBRARY)
