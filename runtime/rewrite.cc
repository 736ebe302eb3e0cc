#include "cofactor/runtime/rewrite.h"

#include "absl/container/flat_hash_map.h"

namespace cofactor {
namespace {

// Copies parts of a graph into a builder, and remembers what became of each value.
class GraphCopier {
 public:
  explicit GraphCopier(const Graph& source) : source_(source) {}

  GraphBuilder& builder() { return builder_; }
  bool Knows(ValueId id) const {
    return id == kNoValue || copies_.contains(id) || source_[id].constant.defined();
  }

  void AddInput(ValueId id, std::string name, const Tensor& default_value) {
    const Value input = builder_.Input(std::move(name), source_[id].type, default_value);
    if (!source_[id].constant.defined()) copies_[id] = input;
  }

  void AddNode(const Node& original, NodeRewriter rewrite) {
    Node node = original;
    for (ValueId& input : node.inputs) input = CopyOf(input).id();
    const GraphBuilder::Scope scope(builder_, original);
    const std::vector<Value> outputs = rewrite(builder_, std::move(node));
    if (outputs.size() != original.outputs.size()) {
      builder_.Fail(
          absl::InternalError(original.Describe() + ": replaced by the wrong number of values"));
      return;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      copies_[original.outputs[i]] = outputs[i];
      builder_.Name(outputs[i], source_[original.outputs[i]].name);
    }
  }

  absl::StatusOr<Graph> Finish(const std::vector<GraphOutput>& outputs) {
    COFACTOR_RETURN_IF_ERROR(builder_.status());
    for (const GraphOutput& output : outputs) builder_.Output(output.name, CopyOf(output.value));
    COFACTOR_ASSIGN_OR_RETURN(Graph graph, std::move(builder_).Build());
    graph.name = source_.name;
    return graph;
  }

 private:
  Value CopyOf(ValueId id) {
    if (id == kNoValue) return {};
    const auto [copy, is_new] = copies_.try_emplace(id);
    if (is_new) copy->second = builder_.Constant(source_[id].constant, source_[id].name);
    return copy->second;
  }

  const Graph& source_;
  GraphBuilder builder_;
  absl::flat_hash_map<ValueId, Value> copies_;
};

std::vector<Value> KeepNode(GraphBuilder& builder, Node node) {
  return builder.Add(std::move(node));
}

}  // namespace

absl::StatusOr<Graph> Rewrite(const Graph& graph, NodeRewriter rewrite) {
  GraphCopier copier(graph);
  for (const GraphInput& input : graph.inputs) {
    copier.AddInput(input.value, graph[input.value].name, input.default_value);
  }
  const std::vector<bool> used = graph.UsedValues();
  for (const Node& node : graph.nodes) {
    COFACTOR_RETURN_IF_ERROR(copier.builder().status());
    if (IsLive(node, used)) copier.AddNode(node, rewrite);
  }
  return copier.Finish(graph.outputs);
}

absl::StatusOr<Graph> Rebuild(const Graph& graph) { return Rewrite(graph, KeepNode); }

absl::StatusOr<Graph> Extract(const Graph& graph, size_t begin, size_t end,
                              const std::vector<GraphOutput>& outputs,
                              std::vector<ValueId>& captured) {
  GraphCopier copier(graph);
  const auto capture = [&](ValueId id) {
    if (copier.Knows(id)) return;
    // Only the names of a graph's inputs are sure to be distinct.
    const ValueInfo& value = graph[id];
    copier.AddInput(id, value.producer < 0 ? value.name : absl::StrCat(value.name, "#", id), {});
    captured.push_back(id);
  };
  for (size_t i = begin; i < end; ++i) {
    std::ranges::for_each(graph.nodes[i].inputs, capture);
    copier.AddNode(graph.nodes[i], KeepNode);
  }
  for (const GraphOutput& output : outputs) capture(output.value);
  return copier.Finish(outputs);
}

}  // namespace cofactor
