// What the rules of the linear-algebra operators share.
#pragma once

#include "cofactor/autograd/rule.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

inline Value AsMatrices(Value scalars) { return Unsqueeze(scalars, {-2, -1}); }

inline Value CotangentOrZeros(const RuleContext& c, size_t output) {
  return c.cotangents[output] ? c.cotangents[output] : ZerosLike(c.outputs[output]);
}

// The matrices that failed and have a cotangent of zero. Their NaN is replaced before it meets that
// zero, so a batch that is masked by `info` stays trainable.
class Masked {
 public:
  // The cotangents are matrices, or empty Values.
  Masked(Value info, const std::vector<Value>& cotangents)
      : mask_(Not(Equal(AsMatrices(info), 0))) {
    for (const Value cotangent : cotangents) {
      if (cotangent) mask_ = And(mask_, Equal(Sum(Abs(cotangent), {-2, -1}, true), 0));
    }
  }

  // With `check` a failed matrix ends the run, so nothing is masked.
  static Masked For(const RuleContext& c, const std::vector<Value>& cotangents) {
    return c.node.check ? Masked() : Masked(c.outputs.back(), cotangents);
  }
  static Masked For(const RuleContext& c) { return For(c, {c.cotangents[0]}); }

  Value Zeroed(Value x) const { return mask_ ? Where(mask_, 0, x) : x; }
  Value MadeIdentity(Value x) const { return mask_ ? Where(mask_, EyeLike(x), x) : x; }

 private:
  Masked() = default;

  Value mask_;
};

// The part of x before or after the position r, a vector of one element, along an axis.
inline Value Before(Value x, Value r, int64_t axis) {
  return Slice(x, axis, x.builder().Vector({0}), r);
}
inline Value After(Value x, Value r, int64_t axis) {
  return Slice(x, axis, r, x.builder().Vector({INT64_MAX}));
}

// The derivative of exp at A along E: the upper right block of exp([[A, E], [0, A]]).
inline Value MatrixExpDerivative(Value a, Value e) {
  const Value blocks = Concat({Concat({a, e}, -1), Concat({ZerosLike(a), a}, -1)}, -2);
  const Value n = ShapeOf(a, -1);
  return Reshape(After(Before(MatrixExp(blocks), n, -2), n, -1), ShapeOf(a));
}

// The lower triangle with half of the diagonal.
inline Value HalfTril(Value x) { return (Tril(x) + Tril(x, -1)) * 0.5; }

// Rules are written for the lower triangle. This takes the upper one to that form, and back.
inline Value AsLower(const RuleContext& c, Value x) {
  return c.node.Flag("upper") ? Adjoint(x) : x;
}

// From the gradient of a Hermitian matrix to that of the triangle that is read, where an element
// off the diagonal stands for two.
inline Value TriangleGradient(const RuleContext& c, Value s) {
  const Value doubled = s + Adjoint(s);
  return c.node.Flag("symmetric_grad") ? doubled * 0.5 : AsLower(c, HalfTril(doubled));
}

}  // namespace cofactor
