#include "cofactor/ops/linalg/composed/norms.h"

#include <cmath>

#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// 0 if there are none.
Value LargestMagnitude(Value magnitudes, const Ints& axes, bool keep_dims = false) {
  return Clip(Max(magnitudes, axes, keep_dims), ScalarLike(magnitudes, 0), {});
}

// The elements are scaled by the one that dominates, so that no power overflows.
Value PowerNorm(Value magnitudes, double order, const Ints& axes, bool keep_dims) {
  const auto dominant = [&](bool keep) { return (order > 0 ? Max : Min)(magnitudes, axes, keep); };
  const auto is_scale = [](Value x) { return And(Greater(x, 0), Less(x, INFINITY)); };
  const Value scale = dominant(true);
  const Value ratios = Where(is_scale(scale), magnitudes / Where(is_scale(scale), scale, 1), 1);
  const Value factor = Clip(dominant(keep_dims), ScalarLike(scale, 0), {});
  return factor * Pow(Sum(Pow(ratios, order), axes, keep_dims), 1 / order);
}

Value DegreesOfFreedom(Value x, const Ints& axes, double ddof) {
  Value count = axes.empty() ? ElementCount(x) : Value();
  for (const int64_t axis : axes) count = count ? count * SizeAlong(x, axis) : SizeAlong(x, axis);
  return Maximum(Cast(Squeeze(count, {0}), RealTypeOf(x.dtype())) - ddof, 0);
}

}  // namespace

Value VectorNorm(Value x, double order, const Ints& axes, bool keep_dims) {
  if (order == 2) return L2Norm(kComplexTypes.Has(x.dtype()) ? Abs(x) : x, axes, keep_dims);
  const Value magnitudes = Abs(x);
  if (order == 0) return Sum(Sign(magnitudes), axes, keep_dims);
  if (order == 1) return Sum(magnitudes, axes, keep_dims);
  if (std::isinf(order)) return (order > 0 ? LargestMagnitude : Min)(magnitudes, axes, keep_dims);
  return PowerNorm(magnitudes, order, axes, keep_dims);
}

Value MatrixNorm(Value a, Norm norm) {
  switch (norm) {
    case Norm::kFrobenius: return VectorNorm(a, 2, {-2, -1});
    case Norm::kNuclear: return Sum(Svd(a).s, {-1});
    case Norm::kTwo: return LargestMagnitude(Svd(a).s, {-1});
    case Norm::kMinusTwo: return Min(Svd(a).s, {-1});
    case Norm::kOne: return LargestMagnitude(Sum(Abs(a), {-2}), {-1});
    case Norm::kMinusOne: return Min(Sum(Abs(a), {-2}), {-1});
    case Norm::kInfinity: return LargestMagnitude(Sum(Abs(a), {-1}), {-1});
    default: return Min(Sum(Abs(a), {-1}), {-1});
  }
}

Value ConditionNumber(Value a, Norm norm) {
  if (norm == Norm::kTwo || norm == Norm::kMinusTwo) {
    const Value divisor = MatrixNorm(a, norm == Norm::kTwo ? Norm::kMinusTwo : Norm::kTwo);
    return Where(Equal(divisor, 0), INFINITY, MatrixNorm(a, norm) / divisor);
  }
  const auto [inverse, info] = InverseWithInfo(a);
  return Where(Greater(info, 0), INFINITY, MatrixNorm(a, norm) * MatrixNorm(inverse, norm));
}

Value Variance(Value x, const Ints& axes, double ddof, bool keep_dims) {
  const Value wide = Cast(x, ComputedTypeOf(x.dtype()));
  const Value deviations = wide - Mean(wide, axes, true);
  const Value squares = Sum(Real(deviations * Conj(deviations)), axes, keep_dims);
  return Cast(squares / DegreesOfFreedom(wide, axes, ddof), RealTypeOf(x.dtype()));
}

Value StandardDeviation(Value x, const Ints& axes, double ddof, bool keep_dims) {
  const Value wide = Cast(x, ComputedTypeOf(x.dtype()));
  const Value spread = VectorNorm(wide - Mean(wide, axes, true), 2, axes, keep_dims);
  return Cast(spread / Sqrt(DegreesOfFreedom(wide, axes, ddof)), RealTypeOf(x.dtype()));
}

}  // namespace cofactor
