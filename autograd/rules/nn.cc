#include "cofactor/ops/nn/nn.h"

#include "cofactor/autograd/gradient.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"

namespace cofactor {
namespace {

Gradients SoftmaxRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const Value y = c.outputs[0];
  return {y * (g - Sum(g * y, {c.node.Int("axis")}, true))};
}

Gradients LogSoftmaxRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  return {g - Exp(c.outputs[0]) * Sum(g, {c.node.Int("axis")}, true)};
}

// With s = (x − mean)/σ and h = g·scale: dx = (h − mean(h) − s·mean(h·s))/σ. The variance of 16-bit
// floats may not fit their type.
Gradients LayerNormalizationRule(const RuleContext& c) {
  const DType dtype = c.inputs[0].dtype();
  const DType wide = kHalfTypes.Has(dtype) ? kFloat32 : dtype;
  const Value g = Cast(c.cotangents[0], wide);
  const Ints axes = AxesFrom(c.node.Int("axis"), c.inputs[0].rank());
  const Moments moments(Cast(c.inputs[0], wide), axes);
  const Value deviation = Sqrt(moments.variance + c.node.Get<double>("epsilon"));
  const Value s = moments.deviations / deviation;
  const Value h = g * Cast(c.inputs[1], wide);
  return {Cast((h - Mean(h, axes, true) - s * Mean(h * s, axes, true)) / deviation, dtype),
          Cast(SumToShapeOf(g * s, c.inputs[1]), dtype),
          c.inputs[2] ? SumToShapeOf(c.cotangents[0], c.inputs[2]) : Value()};
}

// That of the operators that a file would hold. The inputs are named anew, so that the pass stops
// at them even if one depends on another.
Gradients AsExportedRule(const RuleContext& c) {
  std::vector<Value> inputs;
  inputs.reserve(c.inputs.size());
  for (const Value input : c.inputs) inputs.push_back(Apply("Identity", {input}));
  const std::vector<ValueInfo> outputs = {c.outputs[0].info()};
  return Vjp(c.node.op->export_as({c.builder, c.node, inputs, outputs}), c.cotangents, inputs);
}

}  // namespace

void AddNnRules(RuleTable& rules) {
  rules["BilinearSample"] = rules["DirectConv"] = AsExportedRule;
  rules["Softmax"] = SoftmaxRule;
  rules["LogSoftmax"] = LogSoftmaxRule;
  rules["LayerNormalization"] = WithKnownRanks(LayerNormalizationRule);
}

}  // namespace cofactor
