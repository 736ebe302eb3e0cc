#include "cofactor/ops/fusion/cpu/slab_rule.h"

#include "cofactor/ops/fusion/partition/node_work.h"

namespace cofactor::fusion {
namespace {

// For operators with no NodeForm, whether the first input's first axis stays apart in the outputs.
bool KeepsFirstAxis(const Graph& graph, const Node& node) {
  const std::string& op = node.op->name;
  const size_t rank = KnownShapeOf(graph, node.inputs[0]).size();
  if (op == "Cast" || op == "DirectConv" || op == "BilinearSample") return true;
  if (op == "Eigh" || op == "Svd") return rank > 2;
  if (op == "Windows") return rank > node.Get<Ints>("strides").size();
  if (op == "SumWindows") return rank > 2 * node.Get<Ints>("strides").size();
  if (op == "Gather" || op == "Softmax" || op == "LogSoftmax" || op == "LayerNormalization")
    return *NormalizeAxis(node.Int("axis"), rank) > 0;
  return StillAxes(graph, node) > 0;
}

}  // namespace

std::optional<std::vector<bool>> InputsCutWithOutputs(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.inputs[0] == kNoValue) return {};
  std::vector<bool> cut(node.inputs.size());
  for (const auto form_of : {ElementwiseForm, ReductionForm, ProductForm, FactorisationForm}) {
    const std::optional<NodeForm> form = form_of(graph, node);
    if (!form) continue;
    if (form->outer.empty() || form->outer[0] == 1) return {};
    for (size_t i = 0; i < form->operands.size(); ++i) cut[i] = form->operands[i].outer[0] > 1;
    return cut;
  }
  if (KeepsFirstAxis(graph, node)) {
    const bool all = node.op->name == "Concat" || node.op->name == "BilinearSample";
    std::fill_n(cut.begin(), all ? cut.size() : 1, true);
  } else if (node.op->name == "Gather" && !KnownShapeOf(graph, node.inputs[1]).empty()) {
    cut[1] = true;
  } else {
    return {};
  }
  return cut;
}

}  // namespace cofactor::fusion
