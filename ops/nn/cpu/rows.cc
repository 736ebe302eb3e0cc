// Softmax and LayerNormalization along rows. Compiled once for each of Highway's targets.
#include "cofactor/ops/nn/cpu/rows.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/nn/cpu/rows.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/contrib/math/math-inl.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

// Σ term(i) over the vectors at i = 0, lanes, ... of a row, less the lanes beyond its end.
// Stretches are added up in double, so that a long row stays accurate.
template <class D, class Term>
HWY_INLINE double SumOfRow(D d, Index length, Term term) {
  constexpr Index kStretch = 1024;
  double total = 0;
  for (Index i = 0; i < length;) {
    auto sums = hn::Zero(d);
    for (const Index end = HWY_MIN(length, i + kStretch); i < end; i += hn::Lanes(d))
      sums = hn::Add(sums, hn::IfThenElseZero(hn::FirstN(d, end - i), term(i)));
    total += hn::ReduceSum(d, sums);
  }
  return total;
}

template <class T>
void SoftmaxRow(const T* x, T* y, Index n, bool logarithm) {
  const hn::ScalableTag<T> d;
  auto largest = hn::Neg(hn::Inf(d));
  for (Index i = 0; i < n; i += hn::Lanes(d))
    largest = hn::Max(largest, hn::LoadNOr(largest, d, x + i, n - i));
  largest = hn::MaxOfLanes(d, largest);
  const double sum = SumOfRow(d, n, [&](Index i) HWY_ATTR {
    const auto shifted = hn::Sub(hn::LoadNOr(largest, d, x + i, n - i), largest);
    // Highway's Exp takes NaN to 0.
    const auto power = hn::IfThenElse(hn::IsNaN(shifted), shifted, hn::Exp(d, shifted));
    StoreUpTo(logarithm ? shifted : power, d, y + i, n - i);
    return power;
  });
  const auto factor = hn::Set(d, static_cast<T>(logarithm ? 1 : 1 / sum));
  const auto offset = hn::Set(d, static_cast<T>(logarithm ? -log(sum) : 0));
  for (Index i = 0; i < n; i += hn::Lanes(d))
    StoreUpTo(hn::MulAdd(LoadUpTo(d, y + i, n - i), factor, offset), d, y + i, n - i);
}

template <class T>
void LayerNormalizationRow(const RowProblem& problem, const T* x, T* y) {
  const hn::ScalableTag<T> d;
  const Index n = problem.length;
  const auto load = [&](const void* row, Index i)
                        HWY_ATTR { return LoadUpTo(d, static_cast<const T*>(row) + i, n - i); };
  const double sum = SumOfRow(d, n, [&](Index i) HWY_ATTR { return load(x, i); });
  const auto mean = hn::Set(d, static_cast<T>(sum / n));
  const double squares = SumOfRow(d, n, [&](Index i) HWY_ATTR {
    const auto deviation = hn::Sub(load(x, i), mean);
    return hn::Mul(deviation, deviation);
  });
  const auto factor = hn::Set(d, static_cast<T>(1 / sqrt(squares / n + problem.epsilon)));
  for (Index i = 0; i < n; i += hn::Lanes(d)) {
    const auto standard = hn::Mul(hn::Sub(load(x, i), mean), factor);
    const auto bias = problem.bias != nullptr ? load(problem.bias, i) : hn::Zero(d);
    StoreUpTo(hn::MulAdd(standard, load(problem.scale, i), bias), d, y + i, n - i);
  }
}

template <class T>
void RunRows(const RowProblem& problem, Index begin, Index end) {
  for (Index row = begin; row < end; ++row) {
    const T* const x = static_cast<const T*>(problem.input) + row * problem.length;
    T* const y = static_cast<T*>(problem.output) + row * problem.length;
    if (problem.function == RowFunction::kLayerNormalization) {
      LayerNormalizationRow(problem, x, y);
    } else {
      SoftmaxRow(x, y, problem.length, problem.function == RowFunction::kLogSoftmax);
    }
  }
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
void NormalizeRows(const RowProblem& problem, Index begin, Index end) {
  HWY_EXPORT_T(Targets, RunRows<T>);
  HWY_DYNAMIC_DISPATCH_T(Targets)(problem, begin, end);
}

template void NormalizeRows<float>(const RowProblem&, Index, Index);
template void NormalizeRows<double>(const RowProblem&, Index, Index);

}  // namespace cofactor::cpu
#endif
