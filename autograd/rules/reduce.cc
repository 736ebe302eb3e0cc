#include "cofactor/ops/reduce/reduce.h"

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// Gives a value in the shape of the output the axes that were reduced, so that it broadcasts.
Value WithReducedAxes(const RuleContext& c, Value value) {
  return c.node.Flag("keepdims") || !c.inputs[1] ? value : Apply("Unsqueeze", {value, c.inputs[1]});
}

Gradients SumRule(const RuleContext& c) {
  return {Expand(WithReducedAxes(c, c.cotangents[0]), ShapeOf(c.inputs[0]))};
}

// Elements that tie share the gradient equally.
Gradients MaxRule(const RuleContext& c) {
  const Value x = c.inputs[0];
  const Value is_max = Equal(x, WithReducedAxes(c, c.outputs[0]));
  const Value ties = Apply("ReduceSum", {Cast(is_max, x.dtype()), c.inputs[1]}, c.node.attributes);
  return {Where(is_max, WithReducedAxes(c, c.cotangents[0] / ties), 0)};
}

}  // namespace

void AddReduceRules(RuleTable& rules) {
  rules["ReduceSum"] = SumRule;
  rules["ReduceMax"] = MaxRule;
  rules["SumToShape"] = [](const RuleContext& c) -> Gradients {
    return {Expand(c.cotangents[0], ShapeOf(c.inputs[0]))};
  };
}

}  // namespace cofactor
