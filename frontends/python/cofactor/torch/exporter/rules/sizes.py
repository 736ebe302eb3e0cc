"""Open sizes, and the Python arithmetic that is done on them."""

import torch

from ..graph import Size, Value
from . import elementwise
from .registry import Call, Rule, rule
from .shape import product


@rule("sym_size.int")
def size(_: Call, x: Value, dim: int) -> Size:
    return x.size(dim)


@rule("sym_numel")
def count(_: Call, x: Value) -> Size:
    return product(x.sizes())


@rule("_local_scalar_dense", "item")
def item(_: Call, x: Value) -> Value:
    return x.reshape([])


@rule("python::sym_sum")
def total(_: Call, terms: list[Size]) -> Size:
    return sum(terms[1:], terms[0])


@rule("python::sym_float", "python::sym_int", "python::trunc", "python::pos")
def convert(_: Call, x: Value) -> Value:
    return x


@rule("python::floor")
def floor(_: Call, x: Value) -> Value:
    return x.to(torch.float64).op("Floor")


@rule("python::ceil")
def ceil(_: Call, x: Value) -> Value:
    return x.to(torch.float64).op("Ceil")


@rule("python::round")
def nearest(_: Call, x: Value) -> Value:
    return x.to(torch.float64).op("Round")


_PYTHON_OPERATORS: dict[str, Rule] = {
    "abs": elementwise.absolute,
    "add": elementwise.add,
    "and_": elementwise.bitwise("And"),
    "floordiv": elementwise.floor_divide,
    "mod": elementwise.remainder,
    "mul": elementwise.multiply,
    "neg": elementwise.unary("Neg"),
    "or_": elementwise.bitwise("Or"),
    "pow": elementwise.power,
    "sub": elementwise.subtract,
    "_sym_sqrt": elementwise.unary("Sqrt"),
    "sym_ite": elementwise.choose,
    "sym_max": elementwise.maximum,
    "sym_min": elementwise.minimum,
    "sym_not": elementwise.unary("Not"),
    "truediv": elementwise.divide,
}
for _name, _rule in _PYTHON_OPERATORS.items():
    rule(f"python::{_name}")(_rule)
