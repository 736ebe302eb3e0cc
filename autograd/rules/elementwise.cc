#include "cofactor/ops/elementwise/elementwise.h"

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
  rules["Sign"] = Unary([](Value, Value, Value) { return Value(); });
  rules["Exp"] = Unary([](Value g, Value, Value y) { return g * Conj(y); });
  rules["Log"] = Unary([](Value g, Value x, Value) { return g / Conj(x); });
  rules["Sqrt"] = Unary([](Value g, Value, Value y) { return g / (2 * Conj(y)); });
  rules["Add"] = Binary([](Value g, Value, Value, Value) { return Gradients{g, g}; });
  rules["Sub"] = Binary([](Value g, Value, Value, Value) { return Gradients{g, -g}; });
  rules["Mul"] =
      Binary([](Value g, Value a, Value b, Value) { return Gradients{g * Conj(b), g * Conj(a)}; });
  rules["Div"] = Binary([](Value g, Value, Value b, Value y) {
    const Value da = g / Conj(b);
    return Gradients{da, -da * Conj(y)};
  });
  rules["Where"] = WhereRule;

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
