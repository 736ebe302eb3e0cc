"""New tensors and copies. Devices, layouts and strides do not exist in a file."""

import itertools
from typing import Any

import torch

from ..graph import Operand, Size, Value
from .registry import Call, rule


@rule("alias", "clone", "detach", "lift_fresh_copy", "_to_copy", "prims::convert_element_type")
def same(_: Call, x: Value, *_args: Any, **_options: Any) -> Value:
    return x


@rule("cofactor::stop_gradient", "cofactor::no_grad")
def stop_gradient(_: Call, x: Value) -> Value:
    return x.detach()


@rule("cofactor::cotangent")
def cotangent(call: Call, y: Value) -> Value:
    """Any new value like y will do, but for a constant, on which a branch would be decided."""
    return y.op("Neg")


@rule("cofactor::custom_gradient")
def custom_gradient(
    call: Call, y: Value, g: Value, inputs: list[Value], gradients: list[Any], label: str
) -> Value:
    """A gradient that is no Value could not be traced or translated."""
    call.graph.label = label or call.graph.label
    known = [dx if isinstance(dx, Value) else None for dx in gradients]
    return y.linalg("CustomGradient", g, *itertools.chain(*zip(inputs, known, strict=True)))


@rule("copy", "fill")
def overwrite(call: Call, x: Value, source: Operand, non_blocking: bool = False) -> Value:
    return call.cast(source).expand(x.sizes())


@rule("full")
def full(call: Call, size: list[Size], fill_value: Operand, **_: Any) -> Value:
    return call.graph.full(size, fill_value, call.dtype)


@rule("empty", "empty_strided", "empty_permuted", "zeros", "_efficientzerotensor")
def zeros(call: Call, size: list[Size], *_args: Any, **_options: Any) -> Value:
    return call.graph.full(size, 0, call.dtype)


@rule("full_like")
def full_like(call: Call, x: Value, fill_value: Operand, **_: Any) -> Value:
    return overwrite(call, x, fill_value)


@rule("empty_like", "zeros_like")
def zeros_like(call: Call, x: Value, **_: Any) -> Value:
    return overwrite(call, x, 0)


@rule("scalar_tensor")
def scalar(call: Call, value: Operand, **_: Any) -> Value:
    return call.cast(value)


@rule("arange")
def arange(call: Call, *bounds: Operand, **_: Any) -> Value:
    start, end, step = {1: (0, *bounds, 1), 2: (*bounds, 1), 3: bounds}[len(bounds)]
    integers = all(isinstance(bound, int | torch.SymInt) for bound in call.examples)
    first, *rest = (
        call.graph.value(x, torch.int64 if integers else torch.float64) for x in (start, end, step)
    )
    return first.op("Range", *rest)


@rule("prims::iota")
def iota(call: Call, length: Size, start: Size, step: Size, **_: Any) -> Value:
    return call.graph.range(start, start + length * step, step)


@rule("eye")
def eye(call: Call, n: Size, m: "Size | None" = None, **_: Any) -> Value:
    rows, columns = call.graph.range(0, n), call.graph.range(0, n if m is None else m)
    return call.cast(rows.unsqueeze(1).equals(columns)).shaped([n, n if m is None else m])
