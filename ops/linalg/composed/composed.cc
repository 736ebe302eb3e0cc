#include "cofactor/ops/linalg/composed/composed.h"

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

LqFactors Lq(Value a, bool complete) {
  const QrFactors factors = Qr(Adjoint(a), complete);
  return {Adjoint(factors.r), Adjoint(factors.q)};
}

Value MatrixPower(Value a, int64_t exponent) {
  a = Require(a, Equal(SizeAlong(a, -2), SizeAlong(a, -1)), "MatrixPower needs square matrices");
  if (exponent == 0) return Expand(EyeLike(a), ShapeOf(a));
  Value power = exponent < 0 ? Inverse(a) : a;
  Value product;
  for (int64_t rest = exponent; rest != 0; rest /= 2) {
    if (rest != exponent) power = MatMul(power, power);
    if (rest % 2 != 0) product = product ? MatMul(product, power) : power;
  }
  return product;
}

Value Cross(Value a, Value b, int64_t axis) {
  const auto rolled = [axis](Value x, int64_t by) {
    x = Require(x, Equal(SizeAlong(x, axis), 3), "Cross needs vectors of three elements");
    return x ? Gather(x, x.builder().Vector({by, (by + 1) % 3, (by + 2) % 3}), axis) : x;
  };
  return rolled(a, 1) * rolled(b, 2) - rolled(a, 2) * rolled(b, 1);
}

FactoredSolution SolveAndFactor(Value a, Value b) {
  const LuFactors factors = LuFactor(a);
  return {LuSolveWithInfo(factors, b).result, factors};
}

}  // namespace cofactor
