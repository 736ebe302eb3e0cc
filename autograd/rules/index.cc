#include "cofactor/ops/index/index.h"

#include <numeric>

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// Swaps the axes [0, middle) of x, as a block, with the axes [middle, end).
Value RotateAxes(Value x, int middle, int end) {
  if (middle == 0 || middle == end || x.rank() < end) return x;
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin(), permutation.begin() + middle, permutation.begin() + end);
  return Transpose(x, permutation);
}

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

// x[indices[..., 0], ..., indices[..., depth - 1]], through the axes merged into one.
Value GatherAtDepth(Value x, Value indices, int depth) {
  GraphBuilder& builder = x.builder();
  const Value sizes = ShapeOf(x, 0, depth);
  const Value positions = Where(Less(indices, ScalarLike(indices, 0)), indices + sizes, indices);
  Value merged_size = builder.Vector({1});
  Value merged = Expand(ScalarLike(indices, 0), ShapeOf(indices, 0, -1));
  for (int64_t d = 0; d < depth; ++d) {
    const Value which = builder.Constant(Tensor::Scalar(d));
    merged_size = merged_size * Gather(sizes, which);
    merged = merged * Gather(sizes, which) + Gather(positions, which, -1);
  }
  return Gather(Reshape(x, Concat({merged_size, ShapeOf(x, depth)}, 0)), merged);
}

Gradients ScatterNdRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const Value indices = c.inputs[1];
  const std::optional<int64_t> depth = indices.dim(-1).size;
  if (!depth) return c.Refuse("the last dimension of its indices is not constant");
  const bool adds = c.node.Get<std::string>("reduction") == "add";
  return {adds ? g : Apply("ScatterND", {g, indices, ZerosLike(c.inputs[2])}),
          {},
          GatherAtDepth(g, indices, static_cast<int>(*depth))};
}

}  // namespace

Value AddAlongAxis(Value g, int axis, Value indices, Value size) {
  const Value updates = RotateAxes(g, axis, axis + indices.rank());
  const Value zeros = Expand(ScalarLike(g, 0), Concat({size, ShapeOf(updates, indices.rank())}, 0));
  return RotateAxes(ScatterAdd(zeros, Unsqueeze(Cast(indices, kInt64), {-1}), updates), 1,
                    axis + 1);
}

void AddIndexRules(RuleTable& rules) {
  rules["Gather"] = WithKnownRanks(GatherRule);
  rules["ScatterND"] = WithKnownRanks(ScatterNdRule);
}

}  // namespace cofactor
