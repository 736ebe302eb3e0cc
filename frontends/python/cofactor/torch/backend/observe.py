"""Runs a graph once in PyTorch, on copies, to see what each node gives and what else it does."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree


@dataclass
class Layout:
    """Stands for a tensor."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    axes_in_memory: tuple[int, ...]  # the outermost first

    def example(self) -> Tensor:
        return torch.zeros((), dtype=self.dtype, device=self.device).expand(self.shape)


@dataclass(frozen=True)
class Observation:
    value: Any  # with a Layout for each tensor
    memory: set[StorageWeakRef]  # of its tensors
    written: set[StorageWeakRef]
    reshaped: set[StorageWeakRef]  # of tensors whose shape or strides it changes
    draws: bool

    def layouts(self) -> list[Layout]:
        return [x for x in pytree.tree_leaves(self.value) if isinstance(x, Layout)]

    def note_gradients(self, now: Any) -> None:
        """A tensor comes to need one when a value that does is written into it."""
        for layout, x in zip(self.layouts(), _tensors(now), strict=True):
            layout.requires_grad |= x.requires_grad


def _layout(x: Tensor) -> Layout:
    axes = list(range(x.ndim))
    if x.layout == torch.strided and not x.is_contiguous() and 0 not in x.stride():
        axes.sort(key=lambda axis: -x.stride(axis))
    return Layout(x.shape, x.dtype, x.device, x.requires_grad, tuple(axes))


def _tensors(value: Any) -> list[Tensor]:
    return [x for x in pytree.tree_leaves(value) if isinstance(x, Tensor)]


def _memory(tensors: Sequence[Tensor]) -> set[StorageWeakRef]:
    return {StorageWeakRef(x.untyped_storage()) for x in tensors if torch._C._has_storage(x)}


class _Observer(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, gpus: Sequence[int]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.found: dict[fx.Node, Observation] = {}
        self._gpus = gpus

    def _generators(self) -> list[Tensor]:
        return [torch.get_rng_state(), *map(torch.cuda.get_rng_state, self._gpus)]

    def run_node(self, n: fx.Node) -> Any:
        inputs = [
            x
            for x in _tensors(self.fetch_args_kwargs_from_env(n))
            if x.layout == torch.strided and not x.is_inference()
        ]
        versions, generators = [x._version for x in inputs], self._generators()
        # A normalisation updates its running statistics, and leaves their versions as they were.
        vectors = [(x, x.clone()) for x in inputs if x.ndim == 1 and "_norm" in str(n.target)]
        geometries = [(x.shape, x.stride()) for x in inputs]
        result = super().run_node(n)
        written = [x for x, old in zip(inputs, versions, strict=True) if x._version != old]
        written += [x for x, old in vectors if not torch.equal(x, old)]
        for node, value in self.env.items() if written else ():
            self.found[node].note_gradients(value)
        self.found[n] = Observation(
            pytree.tree_map_only(Tensor, _layout, result),
            _memory(_tensors(result)),
            _memory(written),
            _memory(
                [
                    x
                    for x, old in zip(inputs, geometries, strict=True)
                    if (x.shape, x.stride()) != old
                ]
            ),
            not all(map(torch.equal, generators, self._generators())),
        )
        return result


def observe(module: fx.GraphModule, arguments: Sequence[Any]) -> dict[fx.Node, Observation]:
    gpus = sorted({x.get_device() for x in _tensors(arguments) if x.is_cuda})
    tracks_gradients = torch.is_grad_enabled()
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(gpus))
        stack.enter_context(torch.inference_mode(False))  # in which tensors have no versions
        stack.enter_context(torch.enable_grad())
        copies = pytree.tree_map_only(
            Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad).clone(), arguments
        )
        stack.enter_context(torch.set_grad_enabled(tracks_gradients))
        observer = _Observer(module, gpus)
        observer.run(*copies)
    # Whatever the caller's tensors share, their copies do not.
    originals = {
        memory: _memory([x])
        for node, x in zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True)
        for memory in observer.found[node].memory
    }
    for found in observer.found.values():
        for some in (found.memory, found.written, found.reshaped):
            copied = some & originals.keys()
            some.difference_update(copied)
            some.update(*(originals[memory] for memory in copied))
    return observer.found
