#include "cofactor/ops/elementwise/elementwise.h"

#include <numbers>

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/reduce/reduce.h"

namespace cofactor {
namespace {

// From the cotangent g, the input x and the output y.
GradientRule Unary(Value (*gradient)(Value g, Value x, Value y)) {
  return [=](const RuleContext& c) -> Gradients {
    return {gradient(c.cotangents[0], c.inputs[0], c.outputs[0])};
  };
}

// From the cotangent g, the inputs a and b and the output y, before broadcasting is undone.
GradientRule Binary(Gradients (*gradients)(Value g, Value a, Value b, Value y)) {
  return [=](const RuleContext& c) -> Gradients {
    const Gradients wide = gradients(c.cotangents[0], c.inputs[0], c.inputs[1], c.outputs[0]);
    return {SumToShapeOf(wide[0], c.inputs[0]), SumToShapeOf(wide[1], c.inputs[1])};
  };
}

// At 0 the gradient is 0.
Value AbsGradient(Value g, Value x, Value y) {
  if (!kComplexTypes.Has(x.dtype())) return g * Sign(x);
  return Cast(g, x.dtype()) * (x / Cast(Where(Equal(y, 0), 1, y), x.dtype()));
}

// i·g/conj(z), or 0 at 0.
Value AngleGradient(Value g, Value z, Value /*y*/) {
  if (!kComplexTypes.Has(z.dtype())) return {};
  const Value is_zero = Equal(z, 0);
  return Where(is_zero, 0, TimesI(g) / Conj(Where(is_zero, 1, z)));
}

// The masks give the limits at a = 0, in place of 0·∞.
Gradients PowGradients(Value g, Value a, Value b, Value y) {
  const Value zero_base = Equal(a, 0);
  // A mask that is constant leaves the exponent so.
  const Value is_flat = b.info().constant.defined() ? Equal(b, 0) : And(zero_base, Equal(b, 0));
  return {g * Conj(b * Pow(a, Where(is_flat, 1, b - 1))),
          g * Conj(y * Log(Where(zero_base, 1, a)))};
}

// Of the operand that is chosen, and half each if they tie.
Gradients ChoiceGradients(Value g, Value a, Value b, Value y) {
  const Value share = Where(Equal(a, b), g / 2, g);
  return {Where(Equal(a, y), share, 0), Where(Equal(b, y), share, 0)};
}

// Φ(x) + x·φ(x)
Value GeluGradient(Value g, Value x, Value /*y*/) {
  const double density = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return g * (0.5 + 0.5 * Erf(x / std::numbers::sqrt2) + x * density * Exp(-0.5 * x * x));
}

// √(1 + x²), without overflow.
Value Hypotenuse(Value x) {
  const Value scale = Where(Greater(Abs(x), 1), Abs(x), 1);
  return scale * Sqrt(Pow(1 / scale, 2) + Pow(x / scale, 2));
}

void AddTrigonometricRules(RuleTable& rules) {
  rules["Sin"] = Unary([](Value g, Value x, Value) { return g * Cos(x); });
  rules["Cos"] = Unary([](Value g, Value x, Value) { return -g * Sin(x); });
  rules["Asin"] = Unary([](Value g, Value x, Value) { return g / Sqrt((1 - x) * (1 + x)); });
  rules["Acos"] = Unary([](Value g, Value x, Value) { return -g / Sqrt((1 - x) * (1 + x)); });
  rules["Atan"] = Unary([](Value g, Value x, Value) { return g / (1 + x * x); });
  rules["Sinh"] = Unary([](Value g, Value x, Value) { return g * Cosh(x); });
  rules["Cosh"] = Unary([](Value g, Value x, Value) { return g * Sinh(x); });
  rules["Tanh"] = Unary([](Value g, Value, Value y) { return g * (1 - y * y); });
  rules["Asinh"] = Unary([](Value g, Value x, Value) { return g / Hypotenuse(x); });
  rules["Acosh"] = Unary([](Value g, Value x, Value) { return g / (Sqrt(x - 1) * Sqrt(x + 1)); });
  rules["Atanh"] = Unary([](Value g, Value x, Value) { return g / ((1 - x) * (1 + x)); });
}

Gradients WhereRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  return {{},
          SumToShapeOf(Where(c.inputs[0], g, 0), c.inputs[1]),
          SumToShapeOf(Where(c.inputs[0], 0, g), c.inputs[2])};
}

}  // namespace

void AddElementwiseRules(RuleTable& rules) {
  rules["Identity"] = Unary([](Value g, Value, Value) { return g; });
  rules["Cast"] = Unary([](Value g, Value x, Value) { return Cast(g, x.dtype()); });
  rules["Neg"] = Unary([](Value g, Value, Value) { return -g; });
  rules["Abs"] = Unary(AbsGradient);
  rules["Sign"] = rules["Floor"] = rules["Round"] =
      Unary([](Value, Value, Value) { return Value(); });
  rules["Exp"] = Unary([](Value g, Value, Value y) { return g * Conj(y); });
  rules["Log"] = Unary([](Value g, Value x, Value) { return g / Conj(x); });
  rules["Expm1"] = Unary([](Value g, Value x, Value) { return g * Exp(x); });
  rules["Log1p"] = Unary([](Value g, Value x, Value) { return g / (1 + x); });
  rules["Sqrt"] = Unary([](Value g, Value, Value y) { return g / (2 * Conj(y)); });
  rules["Add"] = Binary([](Value g, Value, Value, Value) { return Gradients{g, g}; });
  rules["Sub"] = Binary([](Value g, Value, Value, Value) { return Gradients{g, -g}; });
  rules["Mul"] =
      Binary([](Value g, Value a, Value b, Value) { return Gradients{g * Conj(b), g * Conj(a)}; });
  rules["Div"] = Binary([](Value g, Value, Value b, Value y) {
    const Value da = g / Conj(b);
    return Gradients{da, -da * Conj(y)};
  });
  rules["Mod"] = Binary(
      [](Value g, Value a, Value b, Value y) { return Gradients{g, g * Round((y - a) / b)}; });
  rules["Pow"] = Binary(PowGradients);
  rules["Max"] = rules["Min"] = Binary(ChoiceGradients);
  rules["Where"] = WhereRule;

  AddTrigonometricRules(rules);
  rules["Erf"] = Unary(
      [](Value g, Value x, Value) { return g * (2 * std::numbers::inv_sqrtpi) * Exp(-x * x); });
  rules["Relu"] = Unary([](Value g, Value, Value y) { return Where(Greater(y, 0), g, 0); });
  rules["Sigmoid"] = Unary([](Value g, Value x, Value y) { return g * y * Sigmoid(-x); });
  rules["Softplus"] = Unary([](Value g, Value x, Value) { return g * Sigmoid(x); });
  rules["Gelu"] = Unary(GeluGradient);

  rules["Real"] = rules["Cast"];
  rules["Imag"] = Unary(
      [](Value g, Value z, Value) { return kComplexTypes.Has(z.dtype()) ? TimesI(g) : Value(); });
  rules["Conj"] = Unary([](Value g, Value, Value) { return Conj(g); });
  rules["Angle"] = Unary(AngleGradient);
  rules["Complex"] = Binary([](Value g, Value re, Value, Value) {
    return Gradients{Cast(Real(g), re.dtype()), Cast(Imag(g), re.dtype())};
  });
  rules["ViewAsComplex"] =
      Unary([](Value g, Value x, Value) { return Cast(ViewAsReal(g), x.dtype()); });
  rules["ViewAsReal"] = Unary([](Value g, Value, Value) { return ViewAsComplex(g); });
}

}  // namespace cofactor
