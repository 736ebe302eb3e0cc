"""Consecutive nodes of a captured graph, run as one model."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from cofactor._model import Model
from cofactor._program import Options, Program
from cofactor.torch._autograd import run
from cofactor.torch.exporter import ExportError, export

from .observe import Layout, Observation

LOG = logging.getLogger("cofactor")
# How the exporter and the runtime refuse a model.
REFUSALS = (ExportError, NotImplementedError, ValueError)
_MOST_VARIANTS = 8


def _symbols(node: fx.Node) -> dict[int, str]:
    """The open sizes of a tensor, by axis."""
    shape = getattr(node.meta.get("example_value"), "shape", ())
    return {axis: str(n) for axis, n in enumerate(shape) if not str(n).isdigit()}


class Piece:
    """Is called with the values of `inputs`, and returns those of `outputs`.

    Tensors become the model's inputs. A number that is an open size of one of them is read there,
    and for each value of any other the model is exported again.
    """

    def __init__(
        self,
        module: fx.GraphModule,
        nodes: Sequence[fx.Node],
        seen: Mapping[fx.Node, Observation],
        device: torch.device,
    ) -> None:
        inside = set(nodes)
        self.inputs = list({x: 0 for n in nodes for x in n.all_input_nodes if x not in inside})
        self.outputs = [
            n for n in nodes if isinstance(seen[n].value, Layout) and n.users.keys() - inside
        ]
        graph = fx.Graph()
        copies = {x: graph.placeholder(f"x{i}") for i, x in enumerate(self.inputs)}
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple(copies[y] for y in self.outputs))
        self._in_pytorch: Callable[..., Any] = fx.GraphModule(module, graph).forward
        self._device = device
        self._results: list[Layout] = [seen[y].value for y in self.outputs]
        self._tensors = [i for i, x in enumerate(self.inputs) if isinstance(seen[x].value, Layout)]
        self._open_sizes = [_symbols(self.inputs[i]) for i in self._tensors]
        places = {
            symbol: (i, axis)
            for i, sizes in zip(self._tensors, self._open_sizes, strict=True)
            for axis, symbol in sizes.items()
        }
        others = {i: x for i, x in enumerate(self.inputs) if i not in self._tensors}
        self._sizes = {
            i: places[symbol]
            for i, x in others.items()
            if (symbol := str(x.meta.get("example_value"))) in places
        }
        self._fixed = [i for i in others if i not in self._sizes]
        self._adjustments = [
            (i, y.requires_grad, [y.axes_in_memory.index(axis) for axis in range(len(y.shape))])
            for i, y in enumerate(self._results)
            if not y.requires_grad or list(y.axes_in_memory) != sorted(y.axes_in_memory)
        ]
        values = [seen[x].value for x in self.inputs]
        if any(
            not isinstance(values[i], Hashable) or seen[self.inputs[i]].layouts()
            for i in self._fixed
        ):
            raise ExportError("it takes a container from PyTorch")
        # PyTorch gives no gradient, and not one of zeros, to what only decides a branch or a sign.
        reached = set(self.outputs)
        for node in reversed(nodes):
            passes_on = node in reached and any(y.requires_grad for y in seen[node].layouts())
            if passes_on or seen[node].written:
                reached.update(node.all_input_nodes)
        trained = [k for k, i in enumerate(self._tensors) if values[i].requires_grad]
        self._wrt = tuple(k for k in trained if self.inputs[self._tensors[k]] in reached)
        self._detached = [k for k in trained if k not in self._wrt]
        examples = [x.example() if isinstance(x, Layout) else x for x in values]
        self._programs: dict[tuple[Any, ...], Program | None] = {
            tuple(values[i] for i in self._fixed): self._export(examples)
        }

    def _export(self, arguments: Sequence[Any]) -> Program:
        def function(*tensors: Tensor) -> tuple[Tensor, ...]:
            given = dict(enumerate(arguments)) | dict(zip(self._tensors, tensors, strict=True))
            given |= {i: given[tensor].shape[axis] for i, (tensor, axis) in self._sizes.items()}
            outputs = self._in_pytorch(*given.values())
            # The strides that PyTorch would give decide whether a later view() is possible.
            return tuple(
                y.permute(layout.axes_in_memory)
                for y, layout in zip(outputs, self._results, strict=True)
            )

        shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in self._open_sizes]
        exported = export(function, [arguments[i] for i in self._tensors], dynamic_shapes=shapes)
        program = Program(Model(exported.model_proto)._graph, Options(str(self._device)))
        if not program.is_pure:
            raise ExportError("it draws random numbers")
        of = tuple(i for i, y in enumerate(self._results) if y.requires_grad)
        if self._wrt and of:
            program.gradient(self._wrt, of)  # or says now that there is none
        return program

    def _add_variant(self, key: tuple[Any, ...], arguments: Sequence[Any]) -> Program | None:
        if len(self._programs) > _MOST_VARIANTS:
            return None
        self._programs[key] = None
        try:
            if len(self._programs) > _MOST_VARIANTS:
                raise ExportError(f"it has had {_MOST_VARIANTS} values for its numbers already")
            self._programs[key] = self._export(arguments)
        except REFUSALS as reason:
            LOG.warning("a call with the numbers %s stays with PyTorch: %s", key, reason)
        return self._programs[key]

    def __call__(self, *arguments: Any) -> Sequence[Tensor]:
        key = tuple([arguments[i] for i in self._fixed]) if self._fixed else ()
        program = (
            self._programs[key] if key in self._programs else self._add_variant(key, arguments)
        )
        if program is None:
            return list(self._in_pytorch(*arguments))
        tensors = [arguments[i] for i in self._tensors]
        for i in self._detached:
            tensors[i] = tensors[i].detach()
        try:
            outputs = run(program, tensors)
        except (ValueError, IndexError, NotImplementedError) as reason:
            # PyTorch raises its own exception, unless only the model has assumed too much.
            outputs = self._in_pytorch(*arguments)
            self._programs[key] = None
            LOG.warning("a graph goes back to PyTorch: %s", reason)
            return list(outputs)
        for i, requires_grad, axes in self._adjustments:
            if outputs[i].requires_grad and not requires_grad:
                outputs[i] = outputs[i].detach()
            if axes != sorted(axes):
                outputs[i] = outputs[i].permute(axes)
        return outputs
