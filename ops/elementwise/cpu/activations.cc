// Compiled once for each of Highway's targets.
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

std::vector<Activation> ListActivations() {
  return {{"Exp", MapFloats<ExpOf>},   {"Log", MapFloats<LogOf>},
          {"Tanh", MapFloats<TanhOf>}, {"Sigmoid", MapFloats<SigmoidOf>},
          {"Erf", MapFloats<ErfOf>},   {"Gelu", MapFloats<GeluOf>}};
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

HWY_EXPORT(ListActivations);

std::vector<Activation> Activations() { return HWY_DYNAMIC_DISPATCH(ListActivations)(); }

}  // namespace cofactor::cpu
#endif
