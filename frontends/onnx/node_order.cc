#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "cofactor/frontends/onnx/prepare.h"

namespace cofactor {
namespace {

// The node's inputs, and the values that its subgraphs take from outside.
std::vector<std::string_view> ValuesReadBy(const onnx::NodeProto& node) {
  std::vector<std::string_view> read(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& subgraph = attribute.g();
    absl::flat_hash_set<std::string_view> own;
    for (const auto& input : subgraph.input()) own.insert(input.name());
    for (const auto& weight : subgraph.initializer()) own.insert(weight.name());
    for (const auto& inner : subgraph.node())
      own.insert(inner.output().begin(), inner.output().end());
    const auto add = [&](std::string_view name) {
      if (!own.contains(name)) read.push_back(name);
    };
    for (const auto& inner : subgraph.node()) std::ranges::for_each(ValuesReadBy(inner), add);
    for (const auto& output : subgraph.output()) add(output.name());
  }
  return read;
}

}  // namespace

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
  // Depth first, with a stack of our own: a node, and what it reads that is yet to be looked at.
  std::vector<std::pair<int, std::vector<std::string_view>>> path;
  const auto enter = [&](int n) {
    if (marks[n] != Mark::kNew) return;
    marks[n] = Mark::kOnPath;
    std::ranges::reverse(path.emplace_back(n, ValuesReadBy(graph.node(n))).second);
  };
  for (int start = 0; start < graph.node_size(); ++start) {
    for (enter(start); !path.empty();) {
      auto& [n, unseen] = path.back();
      const onnx::NodeProto& node = graph.node(n);
      if (unseen.empty()) {
        marks[n] = Mark::kDone;
        sorted.push_back(&node);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(unseen.back());
      unseen.pop_back();
      if (producer == producers.end()) continue;
      if (marks[producer->second] == Mark::kOnPath)
        return Invalid(node.op_type(), " \"", LabelOf(node),
                       "\" is on a cycle: it needs its own output");
      enter(producer->second);
    }
  }
  return sorted;
}

}  // namespace cofactor
