#include "cofactor/ops/fusion/partition/row_groups.h"

#include <numeric>

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor::fusion {

RowGroups::RowGroups(const Graph& graph, CutInputs cut_inputs_of)
    : roots(graph.values.size()), made_in(graph.values.size()), last_read_in(graph.values.size()) {
  std::iota(roots.begin(), roots.end(), 0);
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (node.op->aliases_input) {
      roots[node.outputs[0]] = roots[node.inputs[0]];
      nodes[made_in[roots[node.inputs[0]]]].push_back(n);
      continue;
    }
    const std::optional<std::vector<bool>> cut = cut_inputs_of(n);
    GroupId group;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      const GroupId source = made_in[roots[node.inputs[i]]];
      const bool needs_all_rows = source.by_rows && !(cut && (*cut)[i]);
      group = std::max(group, needs_all_rows ? GroupId{source.round + 1} : source);
    }
    group.by_rows = cut.has_value();
    if (cut) cut_inputs[n] = *cut;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue)
        last_read_in[roots[input]] = std::max(last_read_in[roots[input]], group);
    }
    for (const ValueId output : node.outputs) made_in[output] = group;
    nodes[group].push_back(n);
  }
  for (const GraphOutput& output : graph.outputs) last_read_in[roots[output.value]] = {INT_MAX};
}

}  // namespace cofactor::fusion
