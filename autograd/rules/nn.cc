#include "cofactor/ops/nn/nn.h"

#include "cofactor/autograd/gradient.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/nn/convolution.h"
#include "cofactor/ops/nn/sampling.h"
#include "cofactor/ops/reduce/pooling.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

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

// The gradient of a formula that gives the node's output. The inputs are named anew, so that the
// pass stops at them even if one depends on another.
GradientRule OfFormula(Value (*formula)(const Node&, const std::vector<Value>&)) {
  return [formula](const RuleContext& c) {
    std::vector<Value> inputs = c.inputs;
    for (Value& input : inputs) input = input ? Apply("Identity", {input}) : input;
    const Value y = formula(c.node, inputs);
    if (!inputs.back()) inputs.pop_back();
    return Vjp({y}, c.cotangents, inputs);
  };
}

Value ConvFormula(const Node& node, const std::vector<Value>& x) {
  return ConvByWindows(x[0], x[1], x[2], Convolution::Of(node));
}

Value GridSampleFormula(const Node& node, const std::vector<Value>& x) {
  return GridSampleByGather(x[0], x[1], Sampling::Of(node));
}

Value AveragePoolFormula(const Node& node, const std::vector<Value>& x) {
  Value y = x[0];
  for (const Pooling& pool : Pooling::Of(node).AxisByAxis())
    y = Mean(pool.WindowsOf(y), pool.axes());
  return y;
}

// The mean of the elements that tie for a window's maximum, which so share the gradient equally.
Value MaxPoolFormula(const Node& node, const std::vector<Value>& x) {
  Value largest = x[0];
  Value sum = x[0];
  Value count = FullLike(sum, 1);
  for (const Pooling& pool : Pooling::Of(node).AxisByAxis()) {
    const Value windows = pool.WindowsOf(largest);
    largest = MaxPool(largest, pool);
    const Value ties = Equal(windows, Unsqueeze(largest, pool.axes()));
    for (Value* term : {&sum, &count})
      *term = Sum(Where(ties, pool.WindowsOf(*term), 0), pool.axes());
  }
  return sum / count;
}

}  // namespace

void AddNnRules(RuleTable& rules) {
  rules["Conv"] = OfFormula(ConvFormula);
  rules["GridSample"] = OfFormula(GridSampleFormula);
  rules["AveragePool"] = OfFormula(AveragePoolFormula);
  rules["MaxPool"] = OfFormula(MaxPoolFormula);
  rules["Softmax"] = SoftmaxRule;
  rules["LogSoftmax"] = LogSoftmaxRule;
  rules["LayerNormalization"] = WithKnownRanks(LayerNormalizationRule);
}

}  // namespace cofactor
