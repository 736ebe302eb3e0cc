#include "cofactor/runtime/graph/rewrite.h"

#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace cofactor {
namespace {

// Copies parts of a graph into a builder, and remembers what became of each value.
class GraphCopier {
 public:
  GraphCopier(const Graph& source, GraphBuilder& builder) : source_(source), builder_(builder) {}

  bool HasCopied(ValueId id) const { return copies_.contains(id); }
  void Bind(ValueId id, Value copy) { copies_[id] = copy; }

  void AddLiveNodes(NodeRewriter rewrite) {
    const std::vector<bool> used = source_.UsedValues();
    for (const Node& node : source_.nodes) {
      if (builder_.status().ok() && IsLive(node, used)) AddNode(node, rewrite);
    }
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
    for (const GraphOutput& output : outputs)
      builder_.Output(output.name, CopyOf(output.value), output.updates);
    COFACTOR_ASSIGN_OR_RETURN(Graph graph, std::move(builder_).Build());
    graph.name = source_.name;
    return graph;
  }

  Value CopyOf(ValueId id) {
    if (id == kNoValue) return {};
    const auto [copy, is_new] = copies_.try_emplace(id);
    if (is_new) copy->second = CopyOfConstant(builder_, source_[id]);
    return copy->second;
  }

 private:
  const Graph& source_;
  GraphBuilder& builder_;
  absl::flat_hash_map<ValueId, Value> copies_;
};

std::vector<Value> KeepNode(GraphBuilder& builder, Node node) {
  return builder.Add(std::move(node));
}

// Copies the nodes [begin, end), and makes an input of each value from outside that `is_captured`.
absl::StatusOr<Graph> ExtractNodes(const Graph& graph, size_t begin, size_t end,
                                   const std::vector<ValueId>& parameters,
                                   const std::vector<GraphOutput>& outputs,
                                   bool (*is_captured)(const ValueInfo&),
                                   std::vector<ValueId>& captured) {
  GraphBuilder builder;
  GraphCopier copier(graph, builder);
  absl::flat_hash_set<std::string> names;
  const auto add_input = [&](ValueId id) {
    std::string name = graph[id].name;
    while (name.empty() || !names.insert(name).second) absl::StrAppend(&name, "_", id);
    copier.Bind(id, builder.Input(name, graph[id].type));
  };
  const auto capture = [&](ValueId id) {
    if (id == kNoValue || copier.HasCopied(id) || !is_captured(graph[id])) return;
    add_input(id);
    captured.push_back(id);
  };
  std::ranges::for_each(parameters, add_input);
  for (size_t i = begin; i < end; ++i) {
    std::ranges::for_each(graph.nodes[i].inputs, capture);
    copier.AddNode(graph.nodes[i], KeepNode);
  }
  for (const GraphOutput& output : outputs) capture(output.value);
  return copier.Finish(outputs);
}

}  // namespace

absl::StatusOr<Graph> Rewrite(const Graph& graph, NodeRewriter rewrite) {
  return Rewrite(graph, {}, rewrite);
}

absl::StatusOr<Graph> Rewrite(const Graph& graph, std::span<const ValueInfo> inputs,
                              NodeRewriter rewrite) {
  GraphBuilder builder;
  GraphCopier copier(graph, builder);
  for (size_t i = 0; const GraphInput& input : graph.inputs) {
    const ValueInfo& value = inputs.empty() ? graph[input.value] : inputs[i++];
    const Value copy = builder.Input(value.name, value.type, input.default_value);
    if (!value.constant.defined()) {
      copier.Bind(input.value, copy);
    } else if (!inputs.empty()) {
      copier.Bind(input.value, CopyOfConstant(builder, value));
    }
  }
  copier.AddLiveNodes(rewrite);
  COFACTOR_ASSIGN_OR_RETURN(Graph result, copier.Finish(graph.outputs));
  result.num_captures = graph.num_captures;
  return result;
}

Graph WithoutDeadNodes(Graph graph) {
  std::vector<bool> stays = graph.UsedValues();
  std::erase_if(graph.nodes, [&](const Node& node) { return !IsLive(node, stays); });
  for (const GraphInput& input : graph.inputs) stays[input.value] = true;
  for (int n = 0; n < std::ssize(graph.nodes); ++n) {
    for (const ValueId output : graph.nodes[n].outputs) {
      stays[output] = true;
      graph.values[output].producer = n;
    }
  }
  std::vector<ValueId> moved_to(graph.values.size());
  ValueId count = 0;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!stays[id]) continue;
    if (count < id) graph.values[count] = std::move(graph.values[id]);
    moved_to[id] = count++;
  }
  graph.values.resize(count);
  const auto follow = [&](ValueId& id) { id = id == kNoValue ? id : moved_to[id]; };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, follow);
    std::ranges::for_each(node.outputs, follow);
  }
  std::ranges::for_each(graph.inputs, follow, &GraphInput::value);
  std::ranges::for_each(graph.outputs, follow, &GraphOutput::value);
  return graph;
}

absl::StatusOr<Graph> Rebuild(const Graph& graph) { return Rewrite(graph, KeepNode); }

absl::StatusOr<Graph> Extract(const Graph& graph, size_t begin, size_t end,
                              const std::vector<GraphOutput>& outputs,
                              std::vector<ValueId>& captured) {
  const auto varies = [](const ValueInfo& value) { return !value.constant.defined(); };
  return ExtractNodes(graph, begin, end, {}, outputs, varies, captured);
}

absl::StatusOr<Graph> ExtractSubgraph(const Graph& graph, size_t begin,
                                      const std::vector<ValueId>& parameters,
                                      const std::vector<GraphOutput>& outputs,
                                      std::vector<ValueId>& captured) {
  const auto may_vary = [](const ValueInfo& value) {
    return !value.constant.defined() ||
           (!value.name.empty() && kInexactTypes.Has(value.type.dtype));
  };
  COFACTOR_ASSIGN_OR_RETURN(Graph body, ExtractNodes(graph, begin, graph.nodes.size(), parameters,
                                                     outputs, may_vary, captured));
  body.num_captures = captured.size();
  return Rebuild(body);
}

std::vector<Value> Inline(GraphBuilder& builder, const Graph& graph,
                          const std::vector<Value>& inputs) {
  return Inline(builder, graph, inputs, KeepNode);
}

std::vector<Value> Inline(GraphBuilder& builder, const Graph& graph,
                          const std::vector<Value>& inputs, NodeRewriter rewrite) {
  GraphCopier copier(graph, builder);
  for (size_t i = 0; i < graph.inputs.size(); ++i) copier.Bind(graph.inputs[i].value, inputs.at(i));
  copier.AddLiveNodes(rewrite);
  std::vector<Value> outputs;
  outputs.reserve(graph.outputs.size());
  for (const GraphOutput& output : graph.outputs) outputs.push_back(copier.CopyOf(output.value));
  return outputs;
}

Value CopyOfConstant(GraphBuilder& builder, const ValueInfo& constant) {
  const Value copy = builder.Constant(constant.constant, constant.is_weight ? constant.name : "");
  builder.Name(copy, constant.name);
  return copy;
}

std::vector<Value> Substitute(std::vector<Value> ys, std::map<ValueId, Value> substitutes,
                              bool same_shapes) {
  GraphBuilder& builder = ys[0].builder();
  if (substitutes.empty() || !builder.status().ok()) return ys;
  // A value depends only on those with lower ids.
  const ValueId earliest = substitutes.begin()->first;
  std::set<int> behind;
  std::vector<ValueId> pending;
  std::ranges::transform(ys, std::back_inserter(pending), &Value::id);
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id < earliest || substitutes.contains(id)) continue;
    if (const int n = builder.graph()[id].producer; n >= 0 && behind.insert(n).second)
      std::ranges::copy(builder.graph().nodes[n].inputs, std::back_inserter(pending));
  }
  for (const int n : behind) {
    Node node = builder.graph().nodes[n];
    if (same_shapes && node.op->input(0).shape_only) continue;
    for (ValueId& input : node.inputs) {
      if (substitutes.contains(input)) input = substitutes[input].id();
    }
    if (node.inputs == builder.graph().nodes[n].inputs) continue;
    const std::vector<Value> outputs = builder.Add(node);
    for (size_t i = 0; i < outputs.size(); ++i) substitutes.emplace(node.outputs[i], outputs[i]);
  }
  for (Value& y : ys) y = substitutes.contains(y.id()) ? substitutes[y.id()] : y;
  return ys;
}

absl::StatusOr<Graph> TransformWithSubgraphs(
    Graph graph, absl::FunctionRef<absl::StatusOr<Graph>(Graph)> transform) {
  for (Node& node : graph.nodes) {
    for (const auto& [name, subgraph] : node.Subgraphs()) {
      COFACTOR_ASSIGN_OR_RETURN(Graph transformed, TransformWithSubgraphs(*subgraph, transform));
      node.attributes[name] = std::make_shared<const Graph>(std::move(transformed));
    }
  }
  return transform(std::move(graph));
}

}  // namespace cofactor
