#include "cofactor/ops/linalg/composed/rank.h"

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {

Value DefaultRtol(Value a) {
  const DType dtype = ComputedTypeOf(RealTypeOf(a.dtype()));
  const Value sizes = Cast(ShapeOf(a, -2), dtype);
  return Maximum(Min(sizes), Sqrt(Max(sizes))) * EpsilonOf(dtype);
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
  const DType dtype = ComputedTypeOf(RealTypeOf(a.dtype()));
  const Value rtol =
      cutoff.rtol ? cutoff.rtol : Cast(Max(ShapeOf(a, -2)), dtype) * EpsilonOf(dtype);
  const std::vector<Value> svd = ApplyAll("Svd", {a}, {}, /*check=*/true);
  const Value rank = Sum(Cast(AboveCutoff(a, svd[1], {rtol, cutoff.atol}), kInt32), {-1});
  return Where(Equal(svd[3], 0), rank, -1);
}

}  // namespace cofactor
