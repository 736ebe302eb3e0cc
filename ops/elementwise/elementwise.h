// Operators that work on each element by itself. They broadcast as in NumPy, and operands have one
// type; a plain number takes the type of the other operand.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

inline Value Identity(Value x) { return Apply("Identity", {x}); }
// Adds no node if there is nothing to convert.
inline Value Cast(Value x, DType to) {
  return x.dtype() == to ? x : Apply("Cast", {x}, {{"to", to}});
}
// A scalar with the type of `like`.
inline Value ScalarLike(Value like, double value) {
  return like ? like.builder().Scalar(value, like.dtype()) : like;
}

inline Value operator-(Value x) { return Apply("Neg", {x}); }
inline Value Abs(Value x) { return Apply("Abs", {x}); }
inline Value Sign(Value x) { return Apply("Sign", {x}); }
inline Value Exp(Value x) { return Apply("Exp", {x}); }
inline Value Log(Value x) { return Apply("Log", {x}); }
// exp(x) − 1 and log(1 + x), which keep their digits near 0.
inline Value Expm1(Value x) { return Apply("Expm1", {x}); }
inline Value Log1p(Value x) { return Apply("Log1p", {x}); }
inline Value Sqrt(Value x) { return Apply("Sqrt", {x}); }
inline Value Floor(Value x) { return Apply("Floor", {x}); }
inline Value Ceil(Value x) { return -Floor(-x); }
// Halves go to the even neighbour.
inline Value Round(Value x) { return Apply("Round", {x}); }
inline Value Sin(Value x) { return Apply("Sin", {x}); }
inline Value Cos(Value x) { return Apply("Cos", {x}); }
inline Value Sinh(Value x) { return Apply("Sinh", {x}); }
inline Value Cosh(Value x) { return Apply("Cosh", {x}); }
inline Value Tanh(Value x) { return Apply("Tanh", {x}); }
inline Value Erf(Value x) { return Apply("Erf", {x}); }
inline Value Relu(Value x) { return Apply("Relu", {x}); }
inline Value Sigmoid(Value x) { return Apply("Sigmoid", {x}); }
inline Value Softplus(Value x) { return Apply("Softplus", {x}); }
inline Value Gelu(Value x) { return Apply("Gelu", {x}); }

inline Value operator+(Value a, Value b) { return Apply("Add", {a, b}); }
inline Value operator-(Value a, Value b) { return Apply("Sub", {a, b}); }
inline Value operator*(Value a, Value b) { return Apply("Mul", {a, b}); }
// Integers are truncated, and give 0 when divided by 0.
inline Value operator/(Value a, Value b) { return Apply("Div", {a, b}); }
inline Value operator+(Value a, double b) { return a + ScalarLike(a, b); }
inline Value operator-(Value a, double b) { return a - ScalarLike(a, b); }
inline Value operator*(Value a, double b) { return a * ScalarLike(a, b); }
inline Value operator/(Value a, double b) { return a / ScalarLike(a, b); }
inline Value operator+(double a, Value b) { return ScalarLike(b, a) + b; }
inline Value operator-(double a, Value b) { return ScalarLike(b, a) - b; }
inline Value operator*(double a, Value b) { return ScalarLike(b, a) * b; }
inline Value operator/(double a, Value b) { return ScalarLike(b, a) / b; }

// The remainder with the sign of b, as in Python. Integers give 0 when b is 0.
inline Value Mod(Value a, Value b) { return Apply("Mod", {a, b}); }
inline Value Pow(Value a, Value b) { return Apply("Pow", {a, b}); }
inline Value Pow(Value a, double b) { return Pow(a, ScalarLike(a, b)); }
// NaN if either operand is. Operands that tie share the gradient equally.
inline Value Maximum(Value a, Value b) { return Apply("Max", {a, b}); }
inline Value Minimum(Value a, Value b) { return Apply("Min", {a, b}); }
inline Value Maximum(Value a, double b) { return Maximum(a, ScalarLike(a, b)); }
inline Value Minimum(Value a, double b) { return Minimum(a, ScalarLike(a, b)); }

inline Value Equal(Value a, Value b) { return Apply("Equal", {a, b}); }
inline Value Equal(Value a, double b) { return Equal(a, ScalarLike(a, b)); }
inline Value Less(Value a, Value b) { return Apply("Less", {a, b}); }
inline Value Greater(Value a, Value b) { return Apply("Greater", {a, b}); }
inline Value Less(Value a, double b) { return Less(a, ScalarLike(a, b)); }
inline Value Greater(Value a, double b) { return Greater(a, ScalarLike(a, b)); }
inline Value IsNan(Value x) { return Apply("Not", {Equal(x, x)}); }
inline Value And(Value a, Value b) { return Apply("And", {a, b}); }
inline Value Or(Value a, Value b) { return Apply("Or", {a, b}); }
inline Value Not(Value x) { return Apply("Not", {x}); }

inline Value Where(Value condition, Value yes, Value no) {
  return Apply("Where", {condition, yes, no});
}
inline Value Where(Value condition, Value yes, double no) {
  return Where(condition, yes, ScalarLike(yes, no));
}
inline Value Where(Value condition, double yes, Value no) {
  return Where(condition, ScalarLike(no, yes), no);
}

// x, raised to `low` and then lowered to `high`; either may be left out. At a bound the gradient
// goes to x.
inline Value Clip(Value x, Value low, Value high) {
  if (low) x = Where(Less(x, low), low, x);
  return high ? Where(Greater(x, high), high, x) : x;
}

}  // namespace cofactor
