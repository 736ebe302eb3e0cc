#include "cofactor/frontends/onnx/node_order.h"

#include "absl/container/flat_hash_map.h"

namespace cofactor {

std::string LabelOf(const onnx::NodeProto& node) {
  if (!node.name().empty()) return node.name();
  const auto named = std::ranges::find_if_not(node.output(), &std::string::empty);
  return named == node.output().end() ? "" : *named;
}

absl::StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const onnx::GraphProto& graph) {
  absl::flat_hash_map<std::string_view, int> producers;
  for (int n = 0; n < graph.node_size(); ++n) {
    for (const std::string& output : graph.node(n).output()) {
      if (!output.empty()) producers.emplace(output, n);
    }
  }
  enum class Mark { kNew, kOnPath, kDone };
  std::vector<Mark> marks(graph.node_size());
  std::vector<const onnx::NodeProto*> sorted;
  // Depth first, with a stack of our own: a node, and how many of its inputs have been looked at.
  std::vector<std::pair<int, int>> path;
  const auto enter = [&](int n) {
    if (marks[n] != Mark::kNew) return;
    marks[n] = Mark::kOnPath;
    path.emplace_back(n, 0);
  };
  for (int start = 0; start < graph.node_size(); ++start) {
    for (enter(start); !path.empty();) {
      auto& [n, seen] = path.back();
      const onnx::NodeProto& node = graph.node(n);
      if (seen == node.input_size()) {
        marks[n] = Mark::kDone;
        sorted.push_back(&node);
        path.pop_back();
      } else if (const auto producer = producers.find(node.input(seen++));
                 producer != producers.end()) {
        if (marks[producer->second] == Mark::kOnPath) {
          return Invalid(node.op_type(), " \"", LabelOf(node),
                         "\" is on a cycle: it needs its own output");
        }
        enter(producer->second);
      }
    }
  }
  return sorted;
}

}  // namespace cofactor
