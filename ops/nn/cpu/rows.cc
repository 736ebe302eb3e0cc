// Softmax and LayerNormalization along rows. Compiled once for each of Highway's targets.
#include "cofactor/ops/nn/cpu/loops.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/nn/cpu/rows.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/contrib/math/math-inl.h"
#include "cofactor/ops/lanes/partial-inl.h"
#include "cofactor/ops/lanes/interleave-inl.h"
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

// Highway's Exp takes NaN to 0.
template <class D>
HWY_INLINE hn::Vec<D> Power(D d, hn::Vec<D> x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, x));
}

// The largest elements each add 1 to the sum of powers. They are counted apart from the rest, which
// may be far below the rounding of 1 and still decides their logarithm.
template <class T>
void SoftmaxRow(const T* x, T* y, Index n, bool logarithm) {
  const hn::ScalableTag<T> d;
  auto largest = hn::Neg(hn::Inf(d));
  for (Index i = 0; i < n; i += hn::Lanes(d))
    largest = hn::Max(largest, hn::LoadNOr(largest, d, x + i, n - i));
  largest = hn::MaxOfLanes(d, largest);
  double ones = 0;
  const double rest = SumOfRow(d, n, [&](Index i) HWY_ATTR {
    const auto shifted = hn::Sub(hn::LoadNOr(largest, d, x + i, n - i), largest);
    const auto power = Power(d, shifted);
    StoreUpTo(logarithm ? shifted : power, d, y + i, n - i);
    const auto is_largest = hn::Eq(shifted, hn::Zero(d));
    ones += static_cast<double>(hn::CountTrue(d, hn::And(is_largest, hn::FirstN(d, n - i))));
    return hn::IfThenZeroElse(is_largest, power);
  });
  const auto factor = hn::Set(d, static_cast<T>(logarithm ? 1 : 1 / (rest + ones)));
  const auto offset = hn::Set(d, static_cast<T>(logarithm ? -log1p(rest + (ones - 1)) : 0));
  for (Index i = 0; i < n; i += hn::Lanes(d))
    StoreUpTo(hn::MulAdd(LoadUpTo(d, y + i, n - i), factor, offset), d, y + i, n - i);
}

constexpr int kMaxShortRow = 16;

// A row in each lane.
template <class T, class Io = cofactor::COFACTOR_LANES::Interleaver<T>>
void SoftmaxOfShortRows(const T* x, T* y, int n, bool logarithm) {
  const hn::ScalableTag<T> d;
  typename Io::V row[kMaxShortRow];
  Io::Load(x, n, row);
  auto largest = row[0];
  for (int i = 1; i < n; ++i) largest = hn::Max(largest, row[i]);
  const auto one = hn::Set(d, 1);
  auto rest = hn::Zero(d);
  auto more_ones = hn::Neg(one);
  for (int i = 0; i < n; ++i) {
    const auto shifted = hn::Sub(row[i], largest);
    const auto power = Power(d, shifted);
    row[i] = logarithm ? shifted : power;
    const auto is_largest = hn::Eq(shifted, hn::Zero(d));
    rest = hn::Add(rest, hn::IfThenZeroElse(is_largest, power));
    more_ones = hn::Add(more_ones, hn::IfThenElseZero(is_largest, one));
  }
  rest = hn::Add(rest, more_ones);
  const auto factor = logarithm ? one : hn::Div(one, hn::Add(rest, one));
  const auto offset =
      logarithm ? hn::IfThenElse(hn::IsNaN(rest), rest, hn::Log1p(d, rest)) : hn::Zero(d);
  for (int i = 0; i < n; ++i) row[i] = hn::MulSub(row[i], factor, offset);
  Io::Store(row, n, y);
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
  const Index n = problem.length;
  const bool logarithm = problem.function == RowFunction::kLogSoftmax;
  const T* const x = static_cast<const T*>(problem.input);
  T* const y = static_cast<T*>(problem.output);
  if (problem.function == RowFunction::kLayerNormalization) {
    for (Index row = begin; row < end; ++row)
      LayerNormalizationRow(problem, x + row * n, y + row * n);
  } else if (n > kMaxShortRow) {
    for (Index row = begin; row < end; ++row) SoftmaxRow(x + row * n, y + row * n, n, logarithm);
  } else {
    constexpr Index kLanes = hn::MaxLanes(hn::ScalableTag<T>());
    Index row = begin;
    for (; row + kLanes <= end; row += kLanes)
      SoftmaxOfShortRows(x + row * n, y + row * n, n, logarithm);
    if (row == end) return;
    T rest[kLanes * kMaxShortRow] = {};
    std::copy(x + row * n, x + end * n, rest);
    SoftmaxOfShortRows(rest, rest, n, logarithm);
    std::copy_n(rest, (end - row) * n, y + row * n);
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
