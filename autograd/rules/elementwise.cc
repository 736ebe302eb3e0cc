#include "cofactor/ops/elementwise/elementwise.h"

#include "cofactor/autograd/rules/rules.h"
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
  rules["Abs"] = Unary([](Value g, Value x, Value) { return g * Sign(x); });
  rules["Sign"] = Unary([](Value, Value, Value) { return Value(); });
  rules["Exp"] = Unary([](Value g, Value, Value y) { return g * y; });
  rules["Log"] = Unary([](Value g, Value x, Value) { return g / x; });
  rules["Sqrt"] = Unary([](Value g, Value, Value y) { return g / (2 * y); });
  rules["Add"] = Binary([](Value g, Value, Value, Value) { return Gradients{g, g}; });
  rules["Sub"] = Binary([](Value g, Value, Value, Value) { return Gradients{g, -g}; });
  rules["Mul"] = Binary([](Value g, Value a, Value b, Value) { return Gradients{g * b, g * a}; });
  rules["Div"] =
      Binary([](Value g, Value, Value b, Value y) { return Gradients{g / b, -(g / b) * y}; });
  rules["Where"] = WhereRule;
}

}  // namespace cofactor
