"""Arithmetic, comparisons and the parts of complex numbers."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..graph import Operand, Value, where
from .registry import Call, Rule, rule


def unary(op: str) -> Rule:
    return lambda call, x: call.cast(x).op(op)


for _op in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Erf", "Exp", "Log", "Neg", "Sqrt"):
    rule(_op.lower())(unary(_op))
rule("relu")(unary("Relu"))
rule("_neg_view")(unary("Neg"))
rule("logical_not")(unary("Not"))


def _define_circular(op: str, of_complex: Callable[[Value], Value]) -> None:
    @rule(op.lower())
    def apply(call: Call, x: Value) -> Value:
        return of_complex(x) if x.dtype.is_complex else call.cast(x).op(op)


def _sinh(z: Value) -> Value:
    x, y = real_part(z), imaginary_part(z)
    return from_parts(x.op("Sinh") * y.op("Cos"), x.op("Cosh") * y.op("Sin"))


def _cosh(z: Value) -> Value:
    x, y = real_part(z), imaginary_part(z)
    return from_parts(x.op("Cosh") * y.op("Cos"), x.op("Sinh") * y.op("Sin"))


def _tanh(z: Value) -> Value:
    """By the addition formula, which does not overflow."""
    t, i_tan = real_part(z).op("Tanh").to(z.dtype), imaginary_part(z).op("Tan").to(z.dtype) * 1j
    return (t + i_tan) / (t * i_tan + 1)


_define_circular("Sinh", _sinh)
_define_circular("Cosh", _cosh)
_define_circular("Tanh", _tanh)
_define_circular("Sin", lambda z: _sinh(z * 1j) * -1j)
_define_circular("Cos", lambda z: _cosh(z * 1j))
_define_circular("Tan", lambda z: _tanh(z * 1j) * -1j)
_define_circular("Sigmoid", lambda z: (_tanh(z * 0.5) + 1) * 0.5)


def _define_formula(name: str, formula: Callable[[Value], Value]) -> None:
    rule(name)(lambda call, x: formula(call.cast(x)))


def log1p(x: Value) -> Value:
    """log(1 + x), less the effect of the rounding in 1 + x."""
    small = where(abs(x) < 0.5, x, 0)
    return (x + 1).op("Log") - ((small + 1) - 1 - small) / (small + 1)


def expm1(x: Value) -> Value:
    is_small = abs(x) < 1
    small = where(is_small, x, 0)
    tanh = _tanh(small * 0.5) if x.dtype.is_complex else (small * 0.5).op("Tanh")
    return where(is_small, tanh * (small.op("Exp") + 1), x.op("Exp") - 1)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Σ coefficients[k]·xᵏ."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]


def _sine_ratio(x: Value) -> Value:
    """sin(x)/x. Near 0 by its series, since the derivatives of the quotient cancel there."""
    is_small = abs(x) < 0.5
    small, large = where(is_small, x, 0), where(is_small, 1, x)
    series = polynomial(small * small, [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)])
    sine = _sinh(large * 1j) * -1j if x.dtype.is_complex else large.op("Sin")
    return where(is_small, series, sine / large)


_define_formula("reciprocal", lambda x: 1 / x)
_define_formula("rsqrt", lambda x: 1 / x.op("Sqrt"))
_define_formula("exp2", lambda x: x.graph.value(2, x.dtype) ** x)
_define_formula("log2", lambda x: x.op("Log") / math.log(2))
_define_formula("log10", lambda x: x.op("Log") / math.log(10))
_define_formula("log1p", log1p)
_define_formula("expm1", expm1)
_define_formula("sinc", lambda x: _sine_ratio(x * math.pi))


def _define_times_log(name: str, log: Callable[[Value], Value]) -> None:
    @rule(name)
    def apply(call: Call, x: Operand, y: Operand) -> Value:
        """0 where x is 0. The gradient by x is the logarithm there too, if that is finite."""
        x, y = call.cast(x), call.cast(y)
        is_off = x.equals(0) & ~(abs(log(y)) < math.inf) & y.equals(y)
        return x * where(is_off, 0, log(where(is_off, 1, y)))


_define_times_log("xlogy", lambda y: y.op("Log"))
_define_times_log("special_xlog1py", log1p)


def _rounded(x: Value, op: str) -> Value:
    return x.op(op) if x.dtype.is_floating_point else x


def _truncated(x: Value) -> Value:
    return where(x < 0, _rounded(x, "Ceil"), _rounded(x, "Floor"))


_define_formula("floor", lambda x: _rounded(x, "Floor"))
_define_formula("ceil", lambda x: _rounded(x, "Ceil"))
_define_formula("trunc", _truncated)


@rule("round")
def round_(_: Call, x: Value, decimals: int = 0) -> Value:
    scale = 10.0**decimals
    return _rounded(x * scale, "Round") / scale if decimals else _rounded(x, "Round")


@rule("abs")
def absolute(_: Call, x: Value) -> Value:
    return abs(x)


@rule("sign", "sgn")
def sign(_: Call, x: Value) -> Value:
    if x.dtype.is_complex:
        is_zero = x.equals(0)
        return where(is_zero, 0, x / where(is_zero, 1, abs(x)))
    if x.dtype.is_floating_point:
        return where(x.equals(x), x.op("Sign"), 0)  # which is NaN for NaN
    return x if x.dtype == torch.bool else x.op("Sign")


@rule("add")
def add(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    if call.dtype == torch.bool:
        return call.cast(x) | y
    return call.cast(x) + (y if alpha == 1 else call.cast(y) * alpha)


@rule("sub")
def subtract(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return call.cast(x) - (y if alpha == 1 else call.cast(y) * alpha)


@rule("mul")
def multiply(call: Call, x: Operand, y: Operand) -> Value:
    return call.cast(x) & y if call.dtype == torch.bool else call.cast(x) * y


def _divisor(call: Call, y: Operand) -> Value:
    """As in PyTorch, dividing integers by 0 is an error."""
    divisor = call.cast(y)
    is_integer = not (call.dtype.is_floating_point or call.dtype.is_complex)
    if is_integer and (isinstance(y, Value) or y == 0):
        call.graph.require(~divisor.equals(0), f"an integer is divided by 0{call.line}")
    return divisor


def floored_quotient(x: Value, y: Value) -> Value:
    """Of integers."""
    is_rounded_up = ~(x / y * y).equals(x) & ~(x < 0).equals(y < 0)
    return x / y - is_rounded_up


@rule("div", "prims::div")
def divide(call: Call, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(call, x, y)
    quotient = call.cast(x) / _divisor(call, y)
    return _truncated(quotient) if rounding_mode else quotient


@rule("floor_divide")
def floor_divide(call: Call, x: Operand, y: Operand) -> Value:
    x, y = call.cast(x), _divisor(call, y)
    if not call.dtype.is_floating_point:
        return floored_quotient(x, y)
    rest = fmod(call, x, y)
    quotient = (x - rest) / y - (rest * y.op("Sign") < 0)
    return where(y.equals(0), x / y, quotient).op("Round")


@rule("fmod")
def fmod(call: Call, x: Operand, y: Operand) -> Value:
    return call.cast(x).op("Mod", _divisor(call, y), fmod=1)


@rule("remainder")
def remainder(call: Call, x: Operand, y: Operand) -> Value:
    divisor = _divisor(call, y)
    if not call.dtype.is_floating_point:
        return call.cast(x).op("Mod", divisor)
    rest = fmod(call, x, divisor)
    return where(rest * divisor.op("Sign") < 0, rest + divisor, rest)


@rule("pow")
def power(call: Call, x: Operand, y: Operand) -> Value:
    base = call.cast(x)
    if y == 2:
        return base * base
    return base.op("Sqrt") if y == 0.5 else base**y


@rule("maximum", "max.other")
def maximum(call: Call, x: Operand, y: Operand) -> Value:
    return call.cast(x).op("Or" if call.dtype == torch.bool else "Max", call.cast(y))


@rule("minimum", "min.other")
def minimum(call: Call, x: Operand, y: Operand) -> Value:
    return call.cast(x).op("And" if call.dtype == torch.bool else "Min", call.cast(y))


@rule("fmax")
def fmax(call: Call, x: Value, y: Value) -> Value:
    return where((call.cast(x) >= y) | is_nan(call, y), call.cast(x), y)


@rule("fmin")
def fmin(call: Call, x: Value, y: Value) -> Value:
    return where((call.cast(x) <= y) | is_nan(call, y), call.cast(x), y)


@rule("clamp")
def clamp(call: Call, x: Value, min: "Operand | None" = None, max: "Operand | None" = None) -> Any:
    """Max and Min would halve the gradient at a bound."""
    x = call.cast(x)
    for bound, is_past in ((min, operator.lt), (max, operator.gt)):
        if bound is not None:
            limit = call.cast(bound)
            replaces = is_past(x, limit)
            if isinstance(bound, Value) or bound != bound:
                replaces |= is_nan(call, limit)
            x = where(replaces, limit, x)
    return x


@rule("where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther", "prims::where")
def choose(call: Call, condition: Value, x: Operand, y: Operand) -> Value:
    return where(condition.to(torch.bool), call.cast(x), y)


def _define_comparison(name: str, compare: Callable[[Value, Value], Value]) -> None:
    @rule(name, f"python::{name}")
    def apply(call: Call, x: Operand, y: Operand) -> Value:
        stand_ins = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
        dtype = torch.result_type(*(stand_ins.get(type(a), a) for a in call.examples))
        if dtype == torch.bool and name not in ("eq", "ne"):
            dtype = torch.int32
        elif (
            not any(isinstance(a, torch.Tensor) for a in call.examples) and dtype.is_floating_point
        ):
            dtype = torch.float64
        return compare(call.graph.value(x, dtype), call.graph.value(y, dtype))


_define_comparison("eq", Value.equals)
_define_comparison("ne", lambda x, y: ~x.equals(y))
for _name in ("lt", "le", "gt", "ge"):
    _define_comparison(_name, getattr(operator, _name))


def bitwise(op: str) -> Rule:
    def apply(call: Call, *operands: Operand) -> Value:
        first, *rest = map(call.cast, operands)
        return first.op(op if call.dtype == torch.bool else f"Bitwise{op}", *rest)

    return apply


for _op in ("And", "Or", "Xor"):
    rule(f"logical_{_op.lower()}", f"bitwise_{_op.lower()}")(bitwise(_op))
rule("bitwise_not")(bitwise("Not"))


@rule("isnan")
def is_nan(_: Call, x: Value) -> Value:
    return ~x.equals(x)


@rule("isinf")
def is_infinite(call: Call, x: Value) -> Value:
    if x.dtype.is_complex:
        return is_infinite(call, real_part(x)) | is_infinite(call, imaginary_part(x))
    return abs(x if x.dtype.is_floating_point else x.to(torch.float32)).equals(math.inf)


@rule("signbit")
def sign_bit(_: Call, x: Value) -> Value:
    """The reciprocal tells -0 from 0."""
    x = x if x.dtype.is_floating_point else x.to(torch.float32)
    return (x < 0) | (1 / x < 0)


@rule("copysign")
def copy_sign(call: Call, x: Value, y: Operand) -> Value:
    magnitude = abs(call.cast(x))
    return where(sign_bit(call, call.cast(y)), -magnitude, magnitude)


def real_part(z: Value) -> Value:
    return z.linalg("Real", dtype=z.dtype.to_real())


def imaginary_part(z: Value) -> Value:
    return z.linalg("Imag", dtype=z.dtype.to_real())


def _complex_type(real: torch.dtype) -> torch.dtype:
    return torch.promote_types(real, torch.complex64)


def from_parts(real: Value, imaginary: Value) -> Value:
    return real.linalg("Complex", imaginary, dtype=_complex_type(real.dtype))


def as_pairs(z: Value) -> Value:
    return z.linalg("ViewAsReal", dtype=z.dtype.to_real())


def from_pairs(x: Value) -> Value:
    return x.linalg("ViewAsComplex", dtype=_complex_type(x.dtype))


rule("view_as_real")(lambda _, z: as_pairs(z))
rule("view_as_complex")(lambda _, x: from_pairs(x))
rule("complex")(lambda _, x, y: from_parts(x, y))
rule("polar")(lambda _, r, phase: from_parts(r * phase.op("Cos"), r * phase.op("Sin")))
rule("_conj", "_conj_physical", "prims::conj_physical")(lambda _, z: z.conj())


@rule("angle")
def angle(call: Call, z: Value) -> Value:
    if z.dtype.is_complex:
        return z.linalg("Angle", dtype=call.dtype)
    return where(z < 0, call.cast(math.pi), where(is_nan(call, z), call.cast(math.nan), 0))


@rule("atan2")
def atan2(call: Call, y: Value, x: Value) -> Value:
    z = from_parts(call.cast(x), call.cast(y))
    return z.linalg("Angle", dtype=z.dtype.to_real())


@rule("hypot")
def hypot(call: Call, x: Value, y: Value) -> Value:
    return abs(from_parts(call.cast(x), call.cast(y)))
