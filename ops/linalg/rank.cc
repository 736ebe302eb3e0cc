#include "cofactor/ops/linalg/rank.h"

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

Value DefaultRtol(Value a) {
  const DType dtype = ComputedTypeOf(RealTypeOf(a.dtype()));
  return Cast(Max(ShapeOf(a, -2)), dtype) * EpsilonOf(dtype);
}

Value AboveCutoff(Value a, Value s, const Cutoff& cutoff) {
  const DType dtype = ComputedTypeOf(s.dtype());
  const auto for_each_value = [&](Value tolerance) {
    return Unsqueeze(Cast(tolerance, dtype), {-1});
  };
  const Value values = Cast(s, dtype);
  const Value rtol = cutoff.rtol ? cutoff.rtol : DefaultRtol(a);
  const Value above = Greater(values, for_each_value(rtol) * Slice(values, -1, 0, 1));
  return And(above,
             Greater(values, cutoff.atol ? for_each_value(cutoff.atol) : ScalarLike(values, 0)));
}

Value MatrixRank(Value a, const Cutoff& cutoff) {
  return Sum(Cast(AboveCutoff(a, Svd(a).s, cutoff), kInt32), {-1});
}

}  // namespace cofactor
