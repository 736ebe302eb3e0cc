#include "cofactor/runtime/graph/batch_rule.h"

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

Shape NodeView::ints(size_t i) const {
  if (!has(i)) return {};
  const Tensor wide = *input(i).constant.As(kInt64);
  return {wide.values<int64_t>().begin(), wide.values<int64_t>().end()};
}

ItemRanks EachElement(const NodeView& view) {
  ItemRanks ranks{.output = 0};
  for (const InputDef& input : view.node().op->inputs)
    ranks.inputs.push_back(input.by_value ? ItemRanks::kWhole : 0);
  return ranks;
}

ItemRanks LeadingAxes(const NodeView& view, int axes, size_t inputs) {
  ItemRanks ranks{.output = static_cast<int>(view.output_shape().size()) - axes};
  for (size_t i = 0; i < inputs; ++i) ranks.inputs.push_back(view.rank(i) - axes);
  ranks.inputs.push_back(ItemRanks::kWhole);
  return ranks;
}

}  // namespace cofactor
