// A function with two branches never computes the one that is not taken on values that would
// overflow: ∞ times a zero cotangent would be NaN.
#include <numbers>

#include "cofactor/frontends/onnx/expansions/expansion.h"

namespace cofactor {
namespace {

// x where it is positive, and else alpha·(exp(x/width) − 1).
Value ExponentialUnit(Value x, double alpha, double width) {
  const Value positive = Greater(x, 0);
  return Where(positive, x, alpha * Expm1(Where(positive, 0, x) / width));
}

Value Leaky(Value x, Value slope) { return Where(Greater(x, 0), x, x * slope); }

Value HardSigmoid(Value x, double alpha, double beta) {
  return Clip(x * alpha + beta, ScalarLike(x, 0), ScalarLike(x, 1));
}

// (1 + tanh u)/2 is the sigmoid of 2u. Beyond the limit that is 0 or 1 in any type.
Value GeluOrItsApproximation(const Call& c) {
  if (c.Text("approximate") == "none") return Gelu(c[0]);
  const Value x = Minimum(Maximum(c[0], -30), 30);
  const double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return c[0] * Sigmoid(x * (slope + slope * 0.044715 * x * x));
}

// The gate, activated, times a value of the same shape.
Value Gated(Value gate, Value x) {
  return RequireEqual(gate, ShapeOf(gate), ShapeOf(x), "A and B differ in shape") * x;
}

Expanded Shrink(const Call& c) {
  const Value x = kIntegerTypes.Has(c[0].dtype()) ? Cast(c[0], kFloat64) : c[0];
  const Value above = Where(Greater(x, c.Float("lambd")), x - c.Float("bias"), 0);
  return Cast(Where(Less(x, -c.Float("lambd")), x + c.Float("bias"), above), c[0].dtype());
}

Expansion Activation(const char* name, Attributes attributes,
                     Value (*function)(Value x, const Call&)) {
  return {name, kFloatTypes, {1}, std::move(attributes), [function](const Call& c) {
            return function(c[0], c);
          }};
}

}  // namespace

Expansions ActivationExpansions() {
  return {
      {"Relu",
       kRealTypes,
       {1},
       {},
       [](const Call& c) { return kFloatTypes.Has(c[0].dtype()) ? Relu(c[0]) : Maximum(c[0], 0); }},
      {"PRelu", kRealTypes, {2}, {}, [](const Call& c) { return Leaky(c[0], c[1]); }},
      Activation("LeakyRelu", {{"alpha", 0.01F}},
                 [](Value x, const Call& c) { return Leaky(x, ScalarLike(x, c.Float("alpha"))); }),
      Activation("ThresholdedRelu", {{"alpha", 1.0}},
                 [](Value x, const Call& c) { return Where(Greater(x, c.Float("alpha")), x, 0); }),
      Activation("Elu", {{"alpha", 1.0}},
                 [](Value x, const Call& c) { return ExponentialUnit(x, c.Float("alpha"), 1); }),
      Activation("Celu", {{"alpha", 1.0}},
                 [](Value x, const Call& c) {
                   return ExponentialUnit(x, c.Float("alpha"), c.Float("alpha"));
                 }),
      Activation("Selu", {{"alpha", 1.67326324F}, {"gamma", 1.05070099F}},
                 [](Value x, const Call& c) {
                   return c.Float("gamma") * ExponentialUnit(x, c.Float("alpha"), 1);
                 }),
      Activation(
          "HardSigmoid", {{"alpha", 0.2F}, {"beta", 0.5}},
          [](Value x, const Call& c) { return HardSigmoid(x, c.Float("alpha"), c.Float("beta")); }),
      Activation("HardSwish", {},
                 [](Value x, const Call&) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }),
      Activation("Softsign", {}, [](Value x, const Call&) { return x / (1 + Abs(x)); }),
      Activation("Mish", {}, [](Value x, const Call&) { return x * Tanh(Softplus(x)); }),
      Activation("Swish", {{"alpha", 1.0}},
                 [](Value x, const Call& c) { return x * Sigmoid(x * c.Float("alpha")); }),
      {"Gelu", kFloatTypes, {1}, {{"approximate", "none|tanh"}}, GeluOrItsApproximation},
      {"GeGLU",
       kFloatTypes,
       {2},
       {{"approximate", "none|tanh"}},
       [](const Call& c) { return Gated(GeluOrItsApproximation(c), c[1]); }},
      {"SwiGLU",
       kFloatTypes,
       {2},
       {{"alpha", 1.0}},
       [](const Call& c) { return Gated(c[0] * Sigmoid(c[0] * c.Float("alpha")), c[1]); }},
      {"Shrink", kRealTypes, {1}, {{"bias", 0.0}, {"lambd", 0.5}}, Shrink},

  };
}

}  // namespace cofactor
