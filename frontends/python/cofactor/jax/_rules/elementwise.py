"""Arithmetic, comparisons and bits."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from onnx.helper import np_dtype_to_tensor_dtype

from .._graph import LINALG, Value, elementwise, where
from .._translate import Call, UnsupportedError, composite, rule


def _same_as(primitive: str, op: str, **attributes: Any) -> None:
    rule(primitive)(lambda call, *xs: elementwise(op, *xs, dtype=call.dtype, **attributes))


for _name in (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cosh", "erf", "exp", "expm1"),
    *("floor", "log", "log1p", "neg", "sinh", "sqrt", "tan", "tanh"),
):
    _same_as(_name, _name.capitalize())
for _name in ("complex", "conj", "imag", "real"):
    _same_as(_name, _name.capitalize(), domain=LINALG)
_same_as("logistic", "Sigmoid")
rule("add", "add_any")(lambda _, x, y: x + y)
rule("sub")(lambda _, x, y: x - y)
rule("mul")(lambda call, x, y: x.to(call.dtype) * y.to(call.dtype))
rule("square")(lambda _, x: x * x)
rule("one_minus_square")(lambda _, x: (x.like(1) - x) * (x + 1))
rule("rsqrt")(lambda _, x: x.like(1) / elementwise("Sqrt", x))
rule("pow")(lambda _, x, y: elementwise("Pow", x, y.to(x.dtype)))
rule("exp2")(lambda _, x: elementwise("Pow", x.like(2), x))
rule("log2")(lambda _, x: elementwise("Log", x) / np.log(2))
rule("is_finite")(lambda _, x: elementwise("Abs", x) < np.inf)
rule("convert_element_type")(lambda call, x: x.to(call.dtype))
rule("stop_gradient")(lambda _, x: x.detach())
rule("max")(lambda _, x, y: x | y if x.dtype == bool else x.maximum(y))
rule("min")(lambda _, x, y: x & y if x.dtype == bool else x.minimum(y))


@rule("sin", "cos")
def _sine(call: Call, x: Value) -> Value | list[Value]:
    name = call.equation.primitive.name
    if x.dtype.kind != "c":
        return elementwise(name.capitalize(), x)

    def of_complex(z: Array) -> Array:
        sin, cos, sinh, cosh = jnp.sin(z.real), jnp.cos(z.real), jnp.sinh(z.imag), jnp.cosh(z.imag)
        return lax.complex(
            *((sin * cosh, cos * sinh) if name == "sin" else (cos * cosh, -sin * sinh))
        )

    return call.inline(of_complex, x)


@rule("abs")
def _abs(call: Call, x: Value) -> Value:
    y = elementwise("Abs", x, dtype=call.dtype)
    if call.graph.order == 0 or x.dtype.kind in "ciu":
        return y
    return where(x.equals(0), x - x.detach(), y)  # JAX's slope at 0 is 1


@rule("sign")
def _sign(_: Call, x: Value) -> Value:
    if x.dtype.kind != "c":
        return where(x.equals(0), x.detach(), elementwise("Sign", x))  # which keeps -0
    size = elementwise("Abs", x, dtype=np.finfo(x.dtype).dtype)
    return (x / where(size.equals(0), 1, size).to(x.dtype)).detach()


@rule("atan2")
def _atan2(call: Call, y: Value, x: Value) -> Value:
    dtype = np.dtype(np.float64 if call.dtype == np.float64 else np.float32)
    z = elementwise("Complex", x, y, dtype=np.result_type(dtype, np.complex64), domain=LINALG)
    return elementwise("Angle", z, dtype=dtype, domain=LINALG)


@rule("div")
def _divide(_: Call, x: Value, y: Value) -> Value:
    if x.dtype.kind not in "iu":
        return x / y
    return where(y.equals(0), np.array(-1).astype(x.dtype), x / y)


@rule("rem")
def _remainder(_: Call, x: Value, y: Value) -> Value:
    remainder = elementwise("Mod", x, y, fmod=1)
    return where(y.equals(0), x, remainder) if x.dtype.kind in "iu" else remainder


@rule("integer_pow")
def _integer_power(call: Call, x: Value) -> Value:
    if call["y"] == 0:
        return x.like(1).expand(x.shape)
    power = x
    for bit in f"{abs(call['y']):b}"[1:]:
        power = power * power * x if bit == "1" else power * power
    return power if call["y"] > 0 else x.like(1) / power


@rule("round")
def _round(call: Call, x: Value) -> Value:
    even = elementwise("Round", x)
    if call["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN:
        return even
    away = x + elementwise("Sign", x) * 0.5
    return where(elementwise("Abs", x - even).equals(0.5), away, even).detach()


@composite("cbrt")
def _cube_root(_: Call, x: Array) -> Array:
    return jnp.sign(x) * jnp.abs(x) ** (1 / 3)


@composite("clamp")
def _clamp(_: Call, low: Array, x: Array, high: Array) -> Array:
    """At a bound, nothing has a gradient."""
    y = jnp.minimum(jnp.maximum(x, low), high)
    return (
        y if x.dtype.kind in "iu" else jnp.where((x == low) | (x == high), lax.stop_gradient(y), y)
    )


def _comparison(primitive: str, op: str, negated: bool = False) -> None:
    def compare(_: Call, x: Value, y: Value) -> Value:
        if x.twin or y.twin or (x.dtype == bool and op != "Equal"):
            x, y = x.to(np.int64), y.to(np.int64)
        result = elementwise(op, x, y, dtype=bool)
        return ~result if negated else result

    rule(primitive)(compare)


_comparison("eq", "Equal")
_comparison("ne", "Equal", negated=True)
_comparison("lt", "Less")
_comparison("le", "LessOrEqual")
_comparison("gt", "Greater")
_comparison("ge", "GreaterOrEqual")


def below(x: Value, y: Value) -> Value:
    """In the order of a sort, where NaN comes last."""
    return (x < y) | (x.equals(x) & ~y.equals(y))


def at_most(x: Value, y: Value) -> Value:
    return ~below(y, x)


rule("lt_to")(lambda _, x, y: below(x, y))
rule("le_to")(lambda _, x, y: at_most(x, y))


@rule("select_n")
def _select(_: Call, which: Value, first: Value, *others: Value) -> Value:
    for i, case in enumerate(others):
        first = where(which if which.dtype == bool else which > i, case, first)
    return first


@rule("and", "or", "xor", "not")
def _logic(call: Call, *xs: Value) -> Value:
    op = call.equation.primitive.name.capitalize()
    return elementwise(op if call.dtype == bool else f"Bitwise{op}", *xs)


@rule("shift_left", "shift_right_logical")
def _shift(call: Call, x: Value, count: Value) -> Value:
    x, count = (v.to(f"uint{8 * x.dtype.itemsize}") for v in (x, count))
    direction = "LEFT" if call.equation.primitive.name == "shift_left" else "RIGHT"
    shifted = elementwise("BitShift", x, count, direction=direction)
    return where(count > 8 * x.dtype.itemsize - 1, 0, shifted)


@composite("shift_right_arithmetic")
def _shift_with_sign(_: Call, x: Array, count: Array) -> Array:
    negative = x.astype(f"int{8 * x.dtype.itemsize}") < 0
    return jnp.where(
        negative, ~lax.shift_right_logical(~x, count), lax.shift_right_logical(x, count)
    )


@rule("bitcast_convert_type")
def _bitcast(call: Call, x: Value) -> Value:
    if call.dtype.itemsize != x.dtype.itemsize:
        raise UnsupportedError("the two types differ in size")
    return elementwise("BitCast", x, dtype=call.dtype, to=np_dtype_to_tensor_dtype(call.dtype))


@composite("nextafter")
def _next_after(_: Call, x: Array, y: Array) -> Array:
    bits = lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    moved = lax.bitcast_convert_type(jnp.where((y > x) == (x > 0), bits + 1, bits - 1), x.dtype)
    moved = jnp.where(x == 0, jnp.sign(y) * jnp.finfo(x.dtype).smallest_subnormal, moved)
    return jnp.where(x == y, y, jnp.where(jnp.isnan(x) | jnp.isnan(y), jnp.nan, moved))
