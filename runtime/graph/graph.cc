#include "cofactor/runtime/graph/graph.h"

#include <ranges>

#include "absl/strings/str_join.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

bool SameAttribute(const Attribute& a, const Attribute& b) {
  return a.index() == b.index() && std::visit(
                                       [&]<class T>(const T& x) {
                                         const T& y = std::get<T>(b);
                                         if constexpr (std::is_same_v<T, Tensor>) {
                                           return x.data() == y.data() && x.shape() == y.shape() &&
                                                  x.dtype() == y.dtype();
                                         } else {
                                           return x == y;
                                         }
                                       },
                                       a);
}

const std::string& Node::Operator() const { return origin.empty() ? op->name : origin; }

std::vector<std::pair<std::string, Subgraph>> Node::Subgraphs() const {
  std::vector<std::pair<std::string, Subgraph>> subgraphs;
  for (const auto& [attribute, value] : attributes) {
    if (const auto* subgraph = std::get_if<Subgraph>(&value))
      subgraphs.emplace_back(attribute, *subgraph);
  }
  return subgraphs;
}

bool Node::Contains(std::initializer_list<std::string_view> ops) const {
  return std::ranges::count(ops, op->name) > 0 ||
         std::ranges::any_of(Subgraphs(), [&](const auto& named) {
           return std::ranges::any_of(named.second->nodes,
                                      [&](const Node& node) { return node.Contains(ops); });
         });
}

size_t Node::NumOwnInputs() const { return CaptureRange("").first; }

std::pair<size_t, size_t> Node::CaptureRange(std::string_view attribute) const {
  size_t end = inputs.size();
  for (const auto& [other, value] : attributes | std::views::reverse) {
    const auto* subgraph = std::get_if<Subgraph>(&value);
    if (subgraph == nullptr) continue;
    if (other == attribute) return {end - (*subgraph)->num_captures, end};
    end -= (*subgraph)->num_captures;
  }
  return {end, end};
}

absl::StatusOr<ValueId> Graph::Find(std::string_view label) const {
  if (const auto input = FindInput(label); input.ok()) return inputs[*input].value;
  if (const auto output = std::ranges::find(outputs, label, &GraphOutput::name);
      output != outputs.end()) {
    return output->value;
  }
  // A body that was traced more than once leaves its weights behind; the last are in use.
  const auto value = std::ranges::find(values.rbegin(), values.rend(), label, &ValueInfo::name);
  if (label.empty() || value == values.rend()) {
    return Invalid("the model has no value named \"", label, "\"");
  }
  return static_cast<ValueId>(values.rend() - value - 1);
}

absl::StatusOr<int> Graph::FindInput(std::string_view label) const {
  const auto name_of = [&](const GraphInput& input) -> const std::string& {
    return values[input.value].name;
  };
  const auto input = std::ranges::find(inputs, label, name_of);
  if (input != inputs.end()) return static_cast<int>(input - inputs.begin());
  return Invalid("the model has no input \"", label, "\"; its inputs are \"",
                 absl::StrJoin(inputs, "\", \"",
                               [&](std::string* out, const GraphInput& i) { *out += name_of(i); }),
                 "\"");
}

DType Graph::ElementType(const Node& node) const {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoValue && node.op->input(i).types.empty()) {
      return values[node.inputs[i]].type.dtype;
    }
  }
  return kNoType;
}

std::vector<bool> Graph::UsedValues() const {
  std::vector<bool> used(values.size());
  for (const GraphOutput& output : outputs) used[output.value] = true;
  for (const Node& node : nodes | std::views::reverse) {
    if (!IsLive(node, used)) continue;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) used[input] = true;
    }
  }
  return used;
}

Graph WithoutState(Graph graph) {
  for (GraphOutput& output : std::ranges::stable_partition(
           graph.outputs, [](const GraphOutput& output) { return output.updates.empty(); })) {
    const auto input = graph.inputs.begin() + *graph.FindInput(std::exchange(output.updates, {}));
    std::rotate(input, input + 1, graph.inputs.end());
  }
  return graph;
}

bool IsLive(const Node& node, const std::vector<bool>& used) {
  return node.check || node.outputs.empty() ||
         std::ranges::any_of(node.outputs, [&](ValueId output) { return used[output]; });
}

}  // namespace cofactor
