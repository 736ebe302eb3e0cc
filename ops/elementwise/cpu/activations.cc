// Compiled once for each of Highway's targets.
#include <cmath>

#include "cofactor/ops/elementwise/cpu/loops.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/elementwise/cpu/activations.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/contrib/math/math-inl.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

using Floats = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kTag;

HWY_INLINE Floats All(float x) { return hn::Set(kTag, x); }

// From the coefficient of the highest power down.
template <class... Coefficients>
HWY_INLINE Floats Polynomial(Floats x, float highest, Coefficients... others) {
  Floats sum = All(highest);
  ((sum = hn::MulAdd(sum, x, All(others))), ...);
  return sum;
}

// These need not keep NaN: MapFloats does.
HWY_INLINE Floats ExpOf(Floats x) { return hn::Exp(kTag, hn::Min(x, All(100))); }
HWY_INLINE Floats TanhOf(Floats x) { return hn::Tanh(kTag, x); }
HWY_INLINE Floats SigmoidOf(Floats x) { return All(1) / (All(1) + ExpOf(hn::Neg(x))); }

HWY_INLINE Floats LogOf(Floats x) {
  const Floats at_ends = hn::IfThenElse(x == All(0), hn::Neg(hn::Inf(kTag)),
                                        hn::IfThenElse(x < All(0), hn::NaN(kTag), x));
  return hn::IfThenElse(hn::And(x > All(0), hn::IsFinite(x)), hn::Log(kTag, x), at_ends);
}

// erfc(z) for z ≥ 0, as t·P(t − ½)·exp(−z²) with t = 2/(2 + z). P is a least-squares fit on
// 0 ≤ z ≤ 10.2, beyond which the result is 0; its relative error is below 10⁻⁷.
HWY_INLINE Floats ErfcOf(Floats z) {
  const Floats t = All(2) / (All(2) + z);
  const Floats fit = Polynomial(t - All(0.5F), 0.0135926247F, -0.0694350006F, 0.0465215463F,
                                0.0977504928F, -0.103011982F, -0.172049837F, 0.145746812F,
                                0.558943715F, 0.687160883F, 0.510791354F);
  return t * fit * hn::Exp(kTag, hn::Neg(z * z));
}

// Near 0, where 1 − erfc would cancel, by its Taylor series.
HWY_INLINE Floats ErfOf(Floats x) {
  constexpr float kSlope = 1.12837916709551257F;  // 2/√π
  const Floats series = Polynomial(x * x, -kSlope / 1320, kSlope / 216, -kSlope / 42, kSlope / 10,
                                   -kSlope / 3, kSlope);
  return hn::IfThenElse(hn::Abs(x) < All(0.5F), x * series,
                        hn::CopySign(All(1) - ErfcOf(hn::Abs(x)), x));
}

HWY_INLINE Floats GeluOf(Floats x) {
  const Floats tail = All(0.5F) * ErfcOf(hn::Abs(x) * All(0.70710678118654752F));
  return x * hn::IfThenElse(x < All(0), tail, All(1) - tail);
}

template <Floats (*kFunction)(Floats)>
void MapFloats(const void* const* inputs, void* output, Index count) {
  const auto* const x = static_cast<const float*>(inputs[0]);
  auto* const y = static_cast<float*>(output);
  for (Index i = 0; i < count; i += hn::Lanes(kTag)) {
    const Floats in = LoadUpTo(kTag, x + i, count - i);
    StoreUpTo(hn::IfThenElse(hn::IsNaN(in), in, kFunction(in)), kTag, y + i, count - i);
  }
}

// Highway's functions hold within a range. The C library does the elements outside it.
#define COFACTOR_WITHIN_RANGE(Name, of_library, lowest, highest)               \
  struct Name##Within {                                                        \
    static constexpr double kLowest = lowest, kHighest = highest;              \
    static HWY_INLINE auto OfVector(auto d, auto x) { return hn::Name(d, x); } \
    static auto OfNumber(auto x) { return std::of_library(x); }                \
  }
COFACTOR_WITHIN_RANGE(Exp, exp, -700, 700);
COFACTOR_WITHIN_RANGE(Log, log, 1e-300, 1e300);
COFACTOR_WITHIN_RANGE(Atan, atan, -1e30, 1e30);
COFACTOR_WITHIN_RANGE(Sin, sin, -100, 100);
COFACTOR_WITHIN_RANGE(Cos, cos, -100, 100);
#undef COFACTOR_WITHIN_RANGE

template <class T, class Function>
void MapWithinRange(const void* const* inputs, void* output, Index count) {
  const hn::ScalableTag<T> d;
  const auto* const x = static_cast<const T*>(inputs[0]);
  auto* const y = static_cast<T*>(output);
  for (Index i = 0; i < count; i += hn::Lanes(d)) {
    const auto in = LoadUpTo(d, x + i, count - i);
    const auto inside = hn::And(in > hn::Set(d, static_cast<T>(Function::kLowest)),
                                in < hn::Set(d, static_cast<T>(Function::kHighest)));
    const auto out = Function::OfVector(d, hn::IfThenElse(inside, in, hn::Set(d, 1)));
    StoreUpTo(hn::IfThenElse(inside, out, in), d, y + i, count - i);
    auto rest = hn::AndNot(inside, hn::FirstN(d, count - i));
    for (; !hn::AllFalse(d, rest); rest = hn::AndNot(hn::SetOnlyFirst(rest), rest)) {
      T& element = y[i + hn::FindKnownFirstTrue(d, rest)];
      element = Function::OfNumber(element);
    }
  }
}

std::vector<Activation> ListActivations() {
  return {{"Exp", kFloat32, MapFloats<ExpOf>},
          {"Log", kFloat32, MapFloats<LogOf>},
          {"Tanh", kFloat32, MapFloats<TanhOf>},
          {"Sigmoid", kFloat32, MapFloats<SigmoidOf>},
          {"Erf", kFloat32, MapFloats<ErfOf>},
          {"Gelu", kFloat32, MapFloats<GeluOf>},
          {"Atan", kFloat32, MapWithinRange<float, AtanWithin>},
          {"Exp", kFloat64, MapWithinRange<double, ExpWithin>},
          {"Log", kFloat64, MapWithinRange<double, LogWithin>},
          {"Atan", kFloat64, MapWithinRange<double, AtanWithin>},
          {"Sin", kFloat64, MapWithinRange<double, SinWithin>},
          {"Cos", kFloat64, MapWithinRange<double, CosWithin>}};
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

HWY_EXPORT(ListActivations);

std::vector<Activation> Activations() { return HWY_DYNAMIC_DISPATCH(ListActivations)(); }

}  // namespace cofactor::cpu
#endif
