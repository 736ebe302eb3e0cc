"""Traces the `backward` of an autograd.Function beside its `forward`.

It is called on a stand-in for the cotangent, and what it computes goes into the file, where the
operator CustomGradient ties it to the results of `forward`.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import torch._dynamo  # now, since importing it assigns to the `forward` of some functions
from torch import Tensor
from torch.autograd.function import (
    BackwardCFunction,
    FunctionCtx,
    FunctionMeta,
    _SingleLevelFunction,
)

from .errors import current_line

for _name, _signature in {
    "stop_gradient": "Tensor x",
    "no_grad": "Tensor x",  # the same, but PyTorch's forward mode goes through it
    "cotangent": "Tensor y",
    "custom_gradient": "Tensor y, Tensor g, Tensor[] inputs, Tensor?[] gradients, str label",
}.items():
    torch.library.define(f"cofactor::{_name}", f"({_signature}) -> Tensor")
    torch.library.register_fake(f"cofactor::{_name}", lambda x, *_: torch.empty_like(x))
    # The tracer computes with small constants.
    torch.library.impl(f"cofactor::{_name}", "default", lambda x, *_: x.clone())


def _is_inexact(x: object) -> bool:
    return isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex())


class _Context(FunctionCtx):
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(map(_is_inexact, arguments))
        self.to_save: tuple[Any, ...] = ()
        self.non_differentiable: tuple[Any, ...] = ()
        self.dirty_tensors: tuple[Any, ...] = ()

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self.to_save


def _among(x: object, tensors: tuple[Any, ...]) -> bool:
    return any(x is other for other in tensors)


def _pack(parts: list[Tensor]) -> Tensor:
    return torch.cat([x.flatten() for x in parts]) if len(parts) > 1 else parts[0]


def _unpack(whole: Tensor, like: list[Tensor]) -> list[Tensor]:
    if len(like) == 1:
        return [whole]
    pieces = zip(whole.split([x.numel() for x in like]), like, strict=True)
    return [(y if x.is_complex() else y.real).to(x.dtype).reshape(x.shape) for y, x in pieces]


# A backward may apply its own function again. Derivatives of a higher order are then refused.
_HIGHEST_ORDER = 2
_in_backward_of: list[Any] = []


def _trace_backward(
    function: Any, context: _Context, arguments: tuple[Any, ...], cotangents: list[Any]
) -> list[Tensor]:
    """For each argument that has a gradient, with the conversions that autograd would make."""
    if _in_backward_of.count(function) == _HIGHEST_ORDER:
        raise NotImplementedError
    backward = function.backward if function.vjp is _SingleLevelFunction.vjp else function.vjp
    _in_backward_of.append(function)
    try:
        found = backward(context, *cotangents)
    finally:
        _in_backward_of.pop()
    return [
        torch.zeros_like(x) if dx is None else dx.sum_to_size(x.shape).to(x.dtype)
        for x, dx in zip(arguments, found if isinstance(found, tuple) else [found], strict=False)
        if _is_inexact(x)
    ]


def _own(function: Any, name: str) -> Any:
    """The method as the class has it, past the interception."""
    owner = next(base for base in function.__mro__ if name in vars(base))
    return vars(owner)[name].__get__(None, function)


_NO_SETUP = _SingleLevelFunction.setup_context


def _apply(function: Any, *arguments: Any, **keywords: Any) -> Any:
    forward, setup = _own(function, "forward"), _own(function, "setup_context")
    if setup is not _NO_SETUP:
        bound = inspect.signature(forward).bind(*arguments, **keywords)
        bound.apply_defaults()
        arguments, keywords = bound.args, bound.kwargs
    context = _Context(arguments)
    inputs = [x.clone() for x in arguments if _is_inexact(x)]  # which `forward` may overwrite
    with torch.no_grad():
        if setup is _NO_SETUP:
            returned = forward(context, *arguments, **keywords)
        else:
            returned = forward(*arguments, **keywords)
            setup(context, arguments, returned)
    results = list(returned) if isinstance(returned, tuple) else [returned]
    smooth = [y for y in results if _is_inexact(y) and not _among(y, context.non_differentiable)]
    if not smooth or not inputs:
        return returned

    def replace(values: Any, replacements: list[Tensor]) -> list[Any]:
        by_identity = dict(zip(map(id, smooth), replacements, strict=True))
        return [by_identity.get(id(y), y) for y in values]

    whole = torch.ops.cofactor.stop_gradient(_pack(smooth))
    g = torch.ops.cofactor.cotangent(whole)
    context.to_save = tuple(replace(context.to_save, _unpack(whole, smooth)))
    zeros = [
        y if _among(y, tuple(smooth)) else torch.zeros_like(y) if torch.is_tensor(y) else None
        for y in results
    ]
    # The function may be used for its values alone, so only a gradient of the file is refused.
    gradients: list[Any] = [None] * len(inputs)
    with contextlib.suppress(Exception):
        gradients = _trace_backward(
            function, context, arguments, replace(zeros, _unpack(g, smooth))
        )
    label = function.__name__ + current_line()
    whole = torch.ops.cofactor.custom_gradient(whole, g, inputs, gradients, label)
    outputs = [
        old.copy_(new) if _among(old, context.dirty_tensors) else new
        for old, new in zip(results, replace(results, _unpack(whole, smooth)), strict=True)
    ]
    return tuple(outputs) if isinstance(returned, tuple) else outputs[0]


class _GradMode(torch.overrides.TorchFunctionMode):
    """Whether gradients are on as the trace sees it. `apply` turns them off unseen."""

    is_on = True

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch._C._set_grad_enabled:
            self.is_on = args[0]
        return func(*args, **(kwargs or {}))


def _is_intercepted(function: Any) -> bool:
    """PyTorch's own backwards are true derivatives."""
    return not function.__module__.startswith("torch.")


@contextlib.contextmanager
def keeping_custom_gradients() -> Iterator[None]:
    """Intercepts what `apply` looks up, since `apply` itself may be bound to a name already."""
    mode = _GradMode()

    def forward(function: Any, *arguments: Any, **keywords: Any) -> Any:
        if not (arguments and isinstance(arguments[0], BackwardCFunction)):  # not from `apply`
            return _own(function, "forward")(*arguments, **keywords)
        torch._C._set_grad_enabled(mode.is_on)
        return _apply(function, *arguments[1:], **keywords)

    def lookup(name: str, replacement: Any) -> property:
        return property(lambda f: replacement(f) if _is_intercepted(f) else _own(f, name))

    with (
        mock.patch.multiple(
            FunctionMeta,
            forward=lookup("forward", lambda function: functools.partial(forward, function)),
            setup_context=lookup("setup_context", lambda _: _NO_SETUP),
            create=True,
        ),
        mode,
    ):
        yield
