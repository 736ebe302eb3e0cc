// Operators that work on each element by itself. They broadcast as in NumPy, and operands have one
// type; a plain number takes the type of the other operand.
#pragma once

#include "cofactor/runtime/builder.h"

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
inline Value Sqrt(Value x) { return Apply("Sqrt", {x}); }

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

inline Value Equal(Value a, Value b) { return Apply("Equal", {a, b}); }
inline Value Equal(Value a, double b) { return Equal(a, ScalarLike(a, b)); }
inline Value Less(Value a, Value b) { return Apply("Less", {a, b}); }
inline Value Greater(Value a, Value b) { return Apply("Greater", {a, b}); }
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

}  // namespace cofactor
