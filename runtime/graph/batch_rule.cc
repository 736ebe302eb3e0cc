#include "cofactor/runtime/graph/batch_rule.h"

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

Shape NodeView::ints(size_t i) const {
  if (!has(i)) return {};
  const Tensor wide = *input(i).constant.As(kInt64);
  return {wide.values<int64_t>().begin(), wide.values<int64_t>().end()};
}

Shape NodeView::SizesOf(const ValueInfo& value) {
  Shape shape;
  for (const Dim& dim : *value.type.dims) shape.push_back(dim.size.value_or(-1));
  return shape;
}

bool CanAskBatchRule(const NodeView& view) {
  const OpDef& op = *view.node().op;
  for (size_t i = 0; i < view.num_inputs(); ++i) {
    if (!view.has(i)) continue;
    if (!view.input(i).type.dims || (op.input(i).by_value && !view.input(i).constant.defined()))
      return false;
  }
  return op.batch_rule && view.output().type.dims;
}

ItemRanks EachElement(const NodeView& view) {
  ItemRanks ranks{.output = 0, .broadcasts = true};
  for (const InputDef& input : view.node().op->inputs)
    ranks.inputs.push_back(input.by_value ? ItemRanks::kWhole : 0);
  return ranks;
}

ItemRanks LeadingAxes(const NodeView& view, int axes, size_t inputs) {
  ItemRanks ranks{.output = view.output_rank() - axes};
  for (size_t i = 0; i < inputs; ++i) ranks.inputs.push_back(view.rank(i) - axes);
  ranks.inputs.push_back(ItemRanks::kWhole);
  return ranks;
}

}  // namespace cofactor
