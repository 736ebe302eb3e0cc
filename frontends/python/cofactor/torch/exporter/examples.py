"""The example arguments of a trace, and which of their sizes are open."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim
from torch.utils import _pytree as pytree

from .errors import ExportError
from .subclasses import plain

Axes = dict[int, Any]  # a name, a Dim or a hint such as Dim.AUTO, for each open axis


def _open_axes(tensor: torch.Tensor, spec: Any, label: str) -> Axes:
    pairs = spec.items() if isinstance(spec, Mapping) else enumerate(spec or ())
    axes = {axis: dim for axis, dim in pairs if not isinstance(dim, int | None)}
    for axis in axes:
        if not -tensor.ndim <= axis < tensor.ndim:
            raise ValueError(f"{label} has the shape {list(tensor.shape)}, and so no axis {axis}")
    return {axis % tensor.ndim: dim for axis, dim in axes.items() if dim != Dim.STATIC}


def _match(value: Any, spec: Any, label: str) -> Iterator[tuple[torch.Tensor, Axes]]:
    """Walks an argument and its part of `dynamic_shapes` together."""
    if isinstance(value, torch.Tensor):
        yield value, _open_axes(value, spec, label)
    elif spec is None:
        return
    elif isinstance(value, Mapping) and isinstance(spec, Mapping):
        for key, part in spec.items():
            if key not in value:
                raise ValueError(f'{label} names "{key}", which is not one of {list(value)}')
            yield from _match(value[key], part, f'{label}["{key}"]')
    else:
        parts = pytree.tree_leaves(value, is_leaf=lambda part: part is not value)
        if not isinstance(spec, list | tuple) or len(spec) != len(parts):
            raise ValueError(f"{label} is {spec}, which does not match the example arguments")
        for i, (part, part_spec) in enumerate(zip(parts, spec, strict=True)):
            yield from _match(part, part_spec, f"{label}[{i}]")


def _name(dim: Any) -> str | None:
    return dim if isinstance(dim, str) else getattr(dim, "__name__", None)


class Examples:
    """Copies of the arguments, since the tracer would merge a tensor that is given twice."""

    def __init__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self.given = args, dict(kwargs)
        if any(
            getattr(x, "layout", torch.strided) != torch.strided
            for x in pytree.tree_leaves(self.given)
        ):
            raise ExportError("cannot export a sparse input: call to_dense() on it")
        self.args, self.kwargs = pytree.tree_map_only(
            torch.Tensor,
            lambda x: plain(x).detach().clone(memory_format=torch.contiguous_format),
            self.given,
        )
        leaves = pytree.tree_leaves((self.args, self.kwargs))
        self._axes: dict[torch.Tensor, Axes] = {x: {} for x in leaves if torch.is_tensor(x)}

    def open_shapes(self, module: torch.nn.Module, dynamic_shapes: Any) -> None:
        bound = inspect.signature(module.forward).bind(*self.args, **self.kwargs).arguments
        arguments: Any = [*self.args, *self.kwargs.values()]
        if isinstance(dynamic_shapes, Mapping):
            arguments = {**self.kwargs, **bound}
        elif len(dynamic_shapes) == len(bound) != len(arguments):
            arguments = list(bound.values())  # one entry for all of *args
        self._axes.update(_match(arguments, dynamic_shapes, "dynamic_shapes"))

    def open_axes(
        self,
        module: torch.nn.Module,
        input_names: Sequence[str],
        output_names: Sequence[str],
        dynamic_axes: Mapping[str, Any],
    ) -> None:
        """An input without a given name has that of its parameter. Outputs follow by themselves."""
        bound = inspect.signature(module.forward).bind(*self.args, **self.kwargs).arguments
        own_names = {x: name for name, x in bound.items() if torch.is_tensor(x)}
        names = [
            *input_names,
            *(own_names.get(x, "") for x in list(self._axes)[len(input_names) :]),
        ]
        if unknown := dynamic_axes.keys() - {*names, *output_names}:
            raise ValueError(f"dynamic_axes names {sorted(unknown)}, but the inputs are {names}")
        for name, tensor in zip(names, self._axes, strict=False):
            spec = dynamic_axes.get(name, {})
            if not isinstance(spec, Mapping):
                spec = {axis: f"{name}_{axis}" for axis in spec}
            self._axes[tensor] = _open_axes(tensor, spec, f'the input "{name}"')

    def axis_names(self) -> list[dict[int, str]]:
        return [
            {axis: name for axis, dim in axes.items() if (name := _name(dim))}
            for axes in self._axes.values()
        ]

    def given_shapes(self) -> list[torch.Size]:
        return [x.shape for x in pytree.tree_leaves(self.given) if torch.is_tensor(x)]

    def are_widened(self) -> bool:
        return self.given_shapes() != [x.shape for x in self._axes]

    def fix_small_sizes(self) -> None:
        """Undoes the widening, and closes those sizes."""
        for (tensor, axes), shape in zip(self._axes.items(), self.given_shapes(), strict=True):
            self._axes[tensor] = {axis: dim for axis, dim in axes.items() if shape[axis] > 1}
            tensor.resize_(shape)

    def shapes_for_tracing(self) -> torch.export.ShapesCollection:
        """Also widens open sizes of 0 or 1, which the tracer would take as fixed."""
        shapes = torch.export.ShapesCollection()
        for tensor, axes in self._axes.items():
            # A named Dim would have to repeat every bound that the code puts on the size.
            hints = {axis: Dim.DYNAMIC if _name(dim) else dim for axis, dim in axes.items()}
            sizes = [max(n, 2) if axis in axes else n for axis, n in enumerate(tensor.shape)]
            tensor.resize_(sizes)
            shapes[tensor] = hints
        return shapes
