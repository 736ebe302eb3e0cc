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

// The product of the other elements, with no division by zero.
Value ProdGradient(const RuleContext& c, Value g, Value x, Value /*y*/) {
  const Value is_zero = Equal(x, 0);
  const auto sum_of_others = [&](Value term) { return ReduceAlike(c, "ReduceSum", term) - term; };
  const Value nonzero = Where(is_zero, 1, x);
  return g * Conj(ReduceAlike(c, "ReduceProd", nonzero) / nonzero *
                  ProductOfZeros(sum_of_others(Cast(is_zero, kInt64)),
                                 sum_of_others(Where(is_zero, x, 0))));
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
  return powers *
         (g / Where(Equal(Abs(largest), INFINITY), 1, ReduceAlike(c, "ReduceSum", powers)));
}

// For each element, the sum over the outputs that it enters.
Value SumOverLater(const RuleContext& c, Value terms) {
  Attributes attributes = c.node.attributes;
  attributes["reverse"] = int64_t{!c.node.Flag("reverse")};
  return Apply("CumSum", {terms, c.inputs[1]}, attributes);
}

// The first two zeros of a line each get the products in which that zero is replaced by 1.
Gradients CumProdRule(const RuleContext& c) {
  const Value x = c.inputs[0];
  const auto running_sum = [&](Value terms) {
    return Apply("CumSum", {terms, c.inputs[1]}, {{"reverse", c.node.Int("reverse")}});
  };
  const auto weighted = [&](Value y) { return SumOverLater(c, c.cotangents[0] * Conj(y)); };
  const Value is_zero = Equal(x, 0);
  const Value zeros = running_sum(Cast(is_zero, kInt64));
  Value gradient = Where(is_zero, ProductOfZeros(zeros, running_sum(Where(is_zero, x, 0))),
                         weighted(c.outputs[0]) / Conj(Where(is_zero, 1, x)));
  for (const int nth : {1, 2}) {
    const Value is_nth = And(is_zero, Equal(zeros, nth));
    const Value without = Apply("CumProd", {Where(is_nth, 1, x), c.inputs[1]}, c.node.attributes);
    gradient = Where(is_nth, weighted(without), gradient);
  }
  return {gradient};
}

}  // namespace

Value ProductOfZeros(Value count, Value sum) {
  const Value several = Greater(count, 1);
  return Where(Equal(count, 1), sum, Pow(Where(several, sum, 1), 1.5));
}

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
