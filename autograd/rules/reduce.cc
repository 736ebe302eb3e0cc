#include "cofactor/ops/reduce/reduce.h"

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// Gives a value in the shape of the output the axes that were reduced, so that it broadcasts.
Value WithReducedAxes(const RuleContext& c, Value value) {
  return c.node.Flag("keepdims") || !c.inputs[1] ? value : Apply("Unsqueeze", {value, c.inputs[1]});
}

// Another reduction over the node's axes, shaped to broadcast with its input.
Value ReduceAlike(const RuleContext& c, std::string_view op, Value x) {
  return WithReducedAxes(c, Apply(op, {x, c.inputs[1]}, c.node.attributes));
}

// From the input x, and the cotangent g and the output y shaped to broadcast with it.
GradientRule OfReduction(Value (*gradient)(const RuleContext& c, Value g, Value x, Value y)) {
  return [=](const RuleContext& c) -> Gradients {
    return {gradient(c, WithReducedAxes(c, c.cotangents[0]), c.inputs[0],
                     WithReducedAxes(c, c.outputs[0]))};
  };
}

Value SumGradient(const RuleContext& /*c*/, Value g, Value x, Value /*y*/) {
  return Expand(g, ShapeOf(x));
}

Value MeanGradient(const RuleContext& /*c*/, Value g, Value x, Value y) {
  const Value count = Squeeze(ElementCount(x) / Maximum(ElementCount(y), 1), {0});
  // A 16-bit float may not hold the count.
  const DType wide = kHalfTypes.Has(x.dtype()) ? kFloat32 : x.dtype();
  return Expand(Cast(Cast(g, wide) / Cast(count, wide), x.dtype()), ShapeOf(x));
}

// Elements that tie share the gradient equally.
Value ExtremumGradient(const RuleContext& c, Value g, Value x, Value y) {
  const Value is_chosen = Equal(x, y);
  return Where(is_chosen, g / ReduceAlike(c, "ReduceSum", Cast(is_chosen, x.dtype())), 0);
}

// The product of the other elements, with no division by zero. A single other zero enters as
// itself, so that the second derivative sees it.
Value ProdGradient(const RuleContext& c, Value g, Value x, Value /*y*/) {
  const Value is_zero = Equal(x, 0);
  const auto sum_of_others = [&](Value term) { return ReduceAlike(c, "ReduceSum", term) - term; };
  const Value other_zeros = sum_of_others(Cast(is_zero, kInt64));
  const Value zero = Where(Equal(other_zeros, 1), sum_of_others(Where(is_zero, x, 0)), 0);
  const Value nonzero = Where(is_zero, 1, x);
  return g * Conj(ReduceAlike(c, "ReduceProd", nonzero) / nonzero *
                  Where(Equal(other_zeros, 0), 1, zero));
}

// At 0 the gradient is 0.
Value L2Gradient(const RuleContext& /*c*/, Value g, Value x, Value y) {
  return g * (x / Where(Equal(y, 0), 1, y));
}

// The softmax, from the largest element: y may have been rounded at a much larger scale. Where all
// elements are −∞ the gradient is 0.
Value LogSumExpGradient(const RuleContext& c, Value g, Value x, Value /*y*/) {
  const Value largest = ReduceAlike(c, "ReduceMax", x);
  const Value is_void = Equal(largest, -INFINITY);
  const Value powers = Exp(x - Where(is_void, 0, largest));
  return powers * (g / Where(is_void, 1, ReduceAlike(c, "ReduceSum", powers)));
}

// For each element, the sum over the outputs that it enters.
Value SumOverLater(const RuleContext& c, Value terms) {
  Attributes attributes = c.node.attributes;
  attributes["reverse"] = int64_t{!c.node.Flag("reverse")};
  return Apply("CumSum", {terms, c.inputs[1]}, attributes);
}

// The first zero of a line gets the products in which it is replaced by 1. Later zeros get 0.
Gradients CumProdRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const Value x = c.inputs[0];
  const Value is_zero = Equal(x, 0);
  const Value zeros =
      Apply("CumSum", {Cast(is_zero, kInt64), c.inputs[1]}, {{"reverse", c.node.Int("reverse")}});
  const Value is_first = And(is_zero, Equal(zeros, 1));
  const Value without = Apply("CumProd", {Where(is_first, 1, x), c.inputs[1]}, c.node.attributes);
  return {Where(is_first, SumOverLater(c, g * without),
                SumOverLater(c, g * c.outputs[0]) / Where(is_zero, 1, x))};
}

}  // namespace

void AddReduceRules(RuleTable& rules) {
  rules["ReduceSum"] = OfReduction(SumGradient);
  rules["ReduceMean"] = OfReduction(MeanGradient);
  rules["ReduceProd"] = OfReduction(ProdGradient);
  rules["ReduceMax"] = rules["ReduceMin"] = OfReduction(ExtremumGradient);
  rules["ReduceL2"] = OfReduction(L2Gradient);
  rules["ReduceLogSumExp"] = OfReduction(LogSumExpGradient);
  rules["CumSum"] = [](const RuleContext& c) {
    return Gradients{SumOverLater(c, c.cotangents[0])};
  };
  rules["CumProd"] = CumProdRule;
  rules["SumToShape"] = [](const RuleContext& c) -> Gradients {
    return {Expand(c.cotangents[0], ShapeOf(c.inputs[0]))};
  };
}

}  // namespace cofactor
