#include "cofactor/runtime/session/prepare.h"

#include <set>

#include "cofactor/runtime/graph/builder.h"
#include "cofactor/runtime/graph/control_flow.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/graph/rewrite.h"
#include "cofactor/runtime/graph/simplify.h"

namespace cofactor {
namespace {

absl::StatusOr<Graph> ApplyPasses(Graph graph, const SessionOptions& options) {
  for (const Pass& pass : Registry::Default().passes()) {
    COFACTOR_ASSIGN_OR_RETURN(graph, pass(std::move(graph), options));
  }
  if (options.on_failure == OnFailure::kNan) {
    for (Node& node : graph.nodes) node.check &= !node.op->has_check;
  }
  return graph;
}

class Specialiser {
 public:
  Specialiser(const SessionOptions& options, DeviceKind device)
      : options_(options), device_(device) {}

  absl::StatusOr<Graph> Run(const Graph& graph, std::span<const ValueInfo> inputs = {}) {
    COFACTOR_ASSIGN_OR_RETURN(
        Graph simplified,
        Simplify(graph, device_, std::bind_front(&Specialiser::Visit, this), inputs));
    for (const Node& node : simplified.nodes) {
      for (const ValueId output : node.outputs) {
        if (simplified[output].type.shape()) continue;
        return Unsupported(node.Describe(), ": the shape of its output depends on data");
      }
      if (node.op->control != nullptr || node.op->aliases_input) continue;
      for (size_t i = 0; const ValueId input : node.inputs) {
        const auto& port = node.op->input(i++);
        if (input != kNoValue && port.by_value && !simplified[input].constant.defined())
          return Unsupported(node.Describe(), ": its input ", port.name, " depends on data");
      }
    }
    return simplified;
  }

 private:
  std::vector<Value> Visit(GraphBuilder& builder, const Node& node) {
    if (done_.contains(node.Subgraphs().front().second)) return {};
    const auto simplify = [&](Graph subgraph) -> absl::StatusOr<Subgraph> {
      COFACTOR_ASSIGN_OR_RETURN(subgraph, ApplyPasses(std::move(subgraph), options_));
      COFACTOR_ASSIGN_OR_RETURN(subgraph, Run(subgraph));
      return *done_.insert(std::make_shared<const Graph>(std::move(subgraph))).first;
    };
    const auto outputs = node.op->control->specialise(builder, node, simplify);
    return outputs.ok() ? *outputs
                        : std::vector(node.outputs.size(), builder.Fail(outputs.status()));
  }

  const SessionOptions& options_;
  DeviceKind device_;
  std::set<Subgraph> done_;
};

}  // namespace

absl::StatusOr<Graph> Prepare(Graph graph, const SessionOptions& options, DeviceKind device) {
  COFACTOR_ASSIGN_OR_RETURN(graph, ApplyPasses(std::move(graph), options));
  return Simplify(graph, device);
}

absl::StatusOr<Graph> Specialise(const Graph& graph, const SessionOptions& options,
                                 DeviceKind device, std::span<const ValueInfo> inputs) {
  return Specialiser(options, device).Run(graph, inputs);
}

absl::StatusOr<Graph> WithCanonicalBools(Graph graph) {
  const auto is_bool = [&](const GraphInput& in) { return graph[in.value].type.dtype == kBool; };
  if (std::ranges::none_of(graph.inputs, is_bool)) return graph;
  GraphBuilder builder;
  std::vector<Value> inputs;
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& info = graph[input.value];
    const GraphBuilder::Scope scope(builder, info.name, "input");
    Value& x = inputs.emplace_back(builder.Input(info.name, info.type, input.default_value));
    if (!is_bool(input)) continue;
    x = Apply("Cast", {Apply("BitCast", {x}, {{"to", kUint8}})}, {{"to", kBool}});
    builder.Name(x, info.name);
  }
  const std::vector<Value> outputs = Inline(builder, graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) builder.Output(graph.outputs[i].name, outputs[i]);
  return std::move(builder).Build();
}

}  // namespace cofactor
