"""Subclasses of Tensor that add methods and attributes, such as PyPose's Lie groups.

The tracer's tensors are a subclass themselves, and cannot become another. So an instance of the
user's class is an empty shell around one of them, and is unwrapped on its way into each function.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

_CONTENT = "_cofactor_content"
_as_subclass = Tensor.as_subclass


def _is_users(cls: Any) -> bool:
    """A class with its own __torch_dispatch__ changes what operators do, and is left to PyTorch."""
    return (
        issubclass(cls, Tensor)
        and cls.__module__.partition(".")[0] != "torch"
        and cls.__torch_dispatch__ is Tensor.__torch_dispatch__
    )


@contextlib.contextmanager
def _untraced() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def plain(x: Any) -> Any:
    """The tensor without its class. Anything else stays as it is."""
    if not _is_users(type(x)):
        return x
    if _CONTENT in vars(x):
        return vars(x)[_CONTENT]
    with _untraced():
        return _as_subclass(x, Tensor)


def _wrapped(x: Tensor, cls: type[Tensor]) -> Tensor:
    if not _is_users(cls):
        return plain(x) if cls is Tensor else _as_subclass(x, cls)
    with _untraced():
        shell = _as_subclass(torch.empty(0, device="meta"), cls)
    vars(shell)[_CONTENT] = plain(x)
    return shell


def in_class_of(model: Any, x: Any) -> Any:
    """A traced x with the class and the attributes of `model`."""
    if not _is_users(type(model)):
        return x
    shell = _wrapped(x, type(model))
    vars(shell).update({**vars(model), **vars(shell)})
    return shell


class _Unwrapping(torch.overrides.TorchFunctionMode):
    """Lets the class handle a call first. It then makes the call again, with classes turned off."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if not any(_is_users(type(x)) for x in pytree.tree_leaves((args, kwargs), _is_size)):
            return func(*args, **kwargs)
        if torch._C._is_torch_function_enabled() and (own := list(filter(_is_users, types))):
            with self:
                return own[0].__torch_function__(func, tuple(own), args, kwargs)
        args, kwargs = pytree.tree_map(plain, (args, kwargs), is_leaf=_is_size)
        return func(*args, **kwargs)


def _is_size(x: Any) -> bool:
    return isinstance(x, torch.Size)


def _tables(module: torch.nn.Module) -> list[dict[str, Any]]:
    return [table for part in module.modules() for table in (part._parameters, part._buffers)]


@contextlib.contextmanager
def keeping_subclasses(module: torch.nn.Module, given: Any) -> Iterator[None]:
    """`given` has the positional and the named arguments as the user gave them."""
    weights = [(table, name, x) for table in _tables(module) for name, x in table.items()]
    weights = [entry for entry in weights if _is_users(type(entry[2]))]

    @functools.cache  # so that tied weights stay tied
    def for_the_tracer(x: Tensor) -> Tensor:
        values = plain(x).detach()
        is_parameter = isinstance(x, torch.nn.Parameter)
        return torch.nn.Parameter(values, x.requires_grad) if is_parameter else values

    def before(_: Any, *arguments: Any) -> Any:
        for table, name, x in weights:
            table[name] = in_class_of(x, table[name])
        leaves, structure = pytree.tree_flatten(arguments)
        return pytree.tree_unflatten(map(in_class_of, pytree.tree_leaves(given), leaves), structure)

    def after(_: Any, _arguments: Any, results: Any) -> Any:
        for table in _tables(module):
            table.update({name: plain(x) for name, x in table.items()})
        return pytree.tree_map(plain, results)

    with contextlib.ExitStack() as stack:
        for table, name, x in weights:
            stack.enter_context(mock.patch.dict(table, {name: for_the_tracer(x)}))
        with (
            mock.patch.object(Tensor, "as_subclass", _wrapped),
            module.register_forward_pre_hook(before, with_kwargs=True),
            module.register_forward_hook(after, prepend=True),
            _Unwrapping(),
        ):
            yield
