// A number that records what is done to it. Item rules and the lane templates, run on it, write
// their own unrolled code into a fused region.
#pragma once

#include "cofactor/ops/fusion/ir/recorder.h"

namespace cofactor::fusion {

struct Comparison {
  ScalarOp op;
  ScalarId a;
  ScalarId b;
  bool negated = false;
};

// Which lanes there are is not known yet.
inline bool AnyLane(Comparison /*mask*/) { return true; }

// T is the precision.
template <class T>
struct Symbol {
  Symbol() = default;
  explicit Symbol(double number) : id(Recorder::Current().Constant(number)) {}
  // NaN unless it is a constant.
  explicit operator double() const { return Recorder::Current().NumberOf(id); }

  static Symbol Of(ScalarId id) {
    Symbol symbol;
    symbol.id = id;
    return symbol;
  }
  static Symbol Emit(ScalarOp op, auto... operands) {
    return Of(Recorder::Current().Emit(op, operands.id...));
  }

  friend Symbol operator+(Symbol a, Symbol b) { return Emit(ScalarOp::kAdd, a, b); }
  friend Symbol operator-(Symbol a, Symbol b) { return Emit(ScalarOp::kSub, a, b); }
  friend Symbol operator*(Symbol a, Symbol b) { return Emit(ScalarOp::kMul, a, b); }
  friend Symbol operator/(Symbol a, Symbol b) {
    return Of(Recorder::Current().Quotient(a.id, b.id));
  }
  friend Comparison operator<(Symbol a, Symbol b) { return {ScalarOp::kIfLess, a.id, b.id}; }
  friend Comparison operator>(Symbol a, Symbol b) { return b < a; }
  friend Comparison operator==(Symbol a, Symbol b) { return {ScalarOp::kIfEqual, a.id, b.id}; }
  friend Comparison operator!=(Symbol a, Symbol b) {
    return {ScalarOp::kIfEqual, a.id, b.id, true};
  }

  friend Symbol IfThenElse(Comparison mask, Symbol yes, Symbol no) {
    if (mask.negated) std::swap(yes, no);
    return Emit(mask.op, Of(mask.a), Of(mask.b), yes, no);
  }
  friend Symbol MulAdd(Symbol a, Symbol b, Symbol c) { return Emit(ScalarOp::kMulAdd, a, b, c); }
  friend Symbol NegMulAdd(Symbol a, Symbol b, Symbol c) {
    return Emit(ScalarOp::kNegMulAdd, a, b, c);
  }
  friend Symbol Neg(Symbol x) { return Emit(ScalarOp::kNeg, x); }
  friend Symbol Abs(Symbol x) { return Emit(ScalarOp::kAbs, x); }
  friend Symbol Sqrt(Symbol x) { return Emit(ScalarOp::kSqrt, x); }
  friend Symbol CommonBits(Symbol a, Symbol b) { return Emit(ScalarOp::kCommonBits, a, b); }
  friend Symbol GetExponent(Symbol x) { return Emit(ScalarOp::kGetExponent, x); }
  friend Symbol MulByFloorPow2(Symbol x, Symbol e) { return Emit(ScalarOp::kMulByFloorPow2, x, e); }
  // Any elementwise operator on real numbers, as in Call("Atan", x) or Call("Max", x, y).
  friend Symbol Call(const std::string& op, Symbol a) {
    return Of(Recorder::Current().Call(op, a.id));
  }
  friend Symbol Call(const std::string& op, Symbol a, Symbol b) {
    return Of(Recorder::Current().Call(op, a.id, b.id));
  }
  friend Symbol NaturalLog(Symbol x) { return Call("Log", x); }
  friend T LaneOf(Symbol /*x*/) { return {}; }

  ScalarId id = -1;
};

// The numbers of one item, in either precision.
using Number = Symbol<double>;
using Numbers = std::vector<Number>;

inline Comparison And(Comparison a, Comparison b) {
  return IfThenElse(a, IfThenElse(b, Number(1), Number(0)), Number(0)) != Number(0);
}

// For the item rule of an operator with one output. `function` gets the item of each input.
ItemRecording Formula(std::function<Numbers(const std::vector<Numbers>&)> function);

}  // namespace cofactor::fusion
