#include "cofactor/ops/index/index.h"

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

Gradients GatherRule(const RuleContext& c) {
  const Value x = c.inputs[0];
  const Value indices = c.inputs[1];
  const int axis = *NormalizeAxis(c.node.Int("axis"), x.rank());
  const std::optional<int64_t> size = x.dim(axis).size;
  if (size && indices.rank() == 0 && indices.info().constant.defined()) {
    const int64_t index = (*indices.info().elements->front().size + *size) % *size;
    return {PadAxis(Unsqueeze(c.cotangents[0], {axis}), axis, index, *size - index - 1)};
  }
  return {AddAlongAxis(c.cotangents[0], axis, indices, ShapeOf(x, axis, axis + 1))};
}

Gradients GatherElementsRule(const RuleContext& c) {
  return {ScatterElements(ZerosLike(c.inputs[0]), c.inputs[1], c.cotangents[0], c.node.Int("axis"),
                          "add")};
}

// ScatterND has no batch, so each index is given its position in that.
Gradients GatherNdRule(const RuleContext& c) {
  const Value indices = c.inputs[1];
  const Value column = Concat({ShapeOf(indices, 0, -1), c.builder.Vector({1})}, 0);
  const int64_t batch_dims = c.node.Int("batch_dims");
  if (batch_dims != 0 && (indices.rank() < 0 || c.inputs[0].rank() < 0))
    return c.Refuse("the rank of an input is unknown");
  std::vector<Value> entries(batch_dims + 1, indices);
  for (int axis = 0; axis < batch_dims; ++axis) entries[axis] = Expand(Iota(indices, axis), column);
  return {ScatterAdd(ZerosLike(c.inputs[0]), entries.size() > 1 ? Concat(entries, -1) : indices,
                     c.cotangents[0])};
}

// For ScatterElements and ScatterND.
Gradients ScatterRule(const RuleContext& c) {
  const auto scatter = [&](Value data, Value updates, const char* reduction) {
    Attributes attributes = c.node.attributes;
    attributes["reduction"] = reduction;
    return Apply(c.node.op->name, {data, c.inputs[1], updates}, attributes);
  };
  const auto gather = [&](Value data) {
    return c.node.op->name == "ScatterND" ? Apply("GatherND", {data, c.inputs[1]})
                                          : GatherElements(data, c.inputs[1], c.node.Int("axis"));
  };
  const Value g = c.cotangents[0];
  const Value x = c.inputs[0];
  const Value u = c.inputs[2];
  const Value y = c.outputs[0];
  const auto& reduction = c.node.Get<std::string>("reduction");
  const auto integer_zeros = [&] { return Expand(c.builder.Scalar(0, kInt64), ShapeOf(x)); };
  if (reduction == "none") {
    // Of updates with the same index, only the last stays.
    const Value order = Reshape(Iota(ElementCount(u)), ShapeOf(u));
    const Value stays = Equal(gather(scatter(integer_zeros(), order, "none")), order);
    return {scatter(g, ZerosLike(u), "none"), {}, Where(stays, gather(g), 0)};
  }
  if (reduction == "add") return {g, {}, gather(g)};
  if (reduction == "mul") {
    // An update gets the product of the others at its place, with no division by zero.
    const Value is_zero = Equal(u, 0);
    const Value nonzero = Where(is_zero, 1, u);
    const auto sum_of_others = [&](Value zeros, Value terms) {
      return gather(scatter(zeros, terms, "add")) - terms;
    };
    const Value others = gather(scatter(x, nonzero, "mul")) / nonzero *
                         ProductOfZeros(sum_of_others(integer_zeros(), Cast(is_zero, kInt64)),
                                        sum_of_others(ZerosLike(x), Where(is_zero, u, 0)));
    return {scatter(g, Conj(u), "mul"), {}, gather(g) * Conj(others)};
  }
  // Those that tie for the maximum or the minimum share the gradient equally.
  const Value x_wins = Cast(Equal(x, y), x.dtype());
  const Value u_wins = Cast(Equal(u, gather(y)), x.dtype());
  const Value share = g / scatter(x_wins, u_wins, "add");
  return {share * x_wins, {}, gather(share) * u_wins};
}

Gradients TopKRule(const RuleContext& c) {
  return {
      ScatterElements(ZerosLike(c.inputs[0]), c.outputs[1], c.cotangents[0], c.node.Int("axis"))};
}

}  // namespace

void AddIndexRules(RuleTable& rules) {
  rules["Gather"] = WithKnownRanks(GatherRule);
  rules["GatherElements"] = GatherElementsRule;
  rules["GatherND"] = GatherNdRule;
  rules["ScatterElements"] = rules["ScatterND"] = ScatterRule;
  rules["TopK"] = TopKRule;
}

}  // namespace cofactor
