#include "cofactor/autograd/solvers/soft_checks.h"

#include "cofactor/autograd/solvers/parts.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor::solvers {
namespace {

// For each value, whether it depends on the elements of a floating-point input or weight.
std::vector<bool> FollowsFromNumbers(const Graph& graph) {
  std::vector<bool> follows;
  follows.reserve(graph.values.size());
  for (const ValueInfo& value : graph.values) {
    follows.push_back(value.producer < 0 && IsDifferentiable(value.type.dtype) &&
                      (value.is_weight || !value.constant.defined()));
  }
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || !follows[node.inputs[i]] || node.op->input(i).shape_only)
        continue;
      for (const ValueId id : node.outputs) follows[id] = true;
    }
  }
  return follows;
}

// The sizes that the indices of a node must stay within. Empty if it is no gather.
Value IndexLimits(GraphBuilder& builder, const Node& node) {
  if (node.op->name == "Gather" || node.op->name == "GatherElements")
    return Reshape(SizeAlong(builder[node.inputs[0]], node.Int("axis")), Shape());
  if (node.op->name != "GatherND") return {};
  const Value first = builder.Vector({node.Int("batch_dims")});
  return Slice(ShapeOf(builder[node.inputs[0]]), 0, first,
               first + SizeAlong(builder[node.inputs[1]], -1));
}

absl::StatusOr<Graph> Soften(const Graph& graph) {
  const std::vector<bool> follows = FollowsFromNumbers(graph);
  Values conditions;
  const auto soften = [&](GraphBuilder& builder, Node node) {
    node.check = node.check && !node.op->has_check;
    if (node.inputs.size() < 2) return builder.Add(std::move(node));
    const ValueId second = graph.nodes[graph[node.outputs[0]].producer].inputs[1];
    if (second == kNoValue || !follows[second]) return builder.Add(std::move(node));
    const Value operand = builder[node.inputs[1]];
    if (node.op->name == "Require") {
      conditions.push_back(operand);
      return Values{builder[node.inputs[0]]};
    }
    if (const Value limits = IndexLimits(builder, node)) {
      const Value size = Cast(limits, operand.dtype());
      conditions.push_back(And(Less(operand, size), Not(Less(operand, -size))));
      node.inputs[1] = Where(conditions.back(), operand, 0).id();
    }
    return builder.Add(std::move(node));
  };
  GraphBuilder builder;
  Values inputs;
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& info = graph[input.value];
    inputs.push_back(builder.Input(info.name, info.type, input.default_value));
  }
  Values outputs = Inline(builder, graph, inputs, soften);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value& output = outputs[i];
    for (const Value holds : IsDifferentiable(output.dtype()) ? conditions : Values())
      output = Where(Any(Not(holds), RealTypeOf(output.dtype())), kNan, output);
    builder.Output(graph.outputs[i].name, output);
  }
  COFACTOR_ASSIGN_OR_RETURN(Graph softened, std::move(builder).Build());
  softened.name = graph.name;
  softened.num_captures = graph.num_captures;
  return softened;
}

}  // namespace

absl::StatusOr<Graph> WithNanForFailedChecks(Graph graph) {
  return TransformWithSubgraphs(std::move(graph), Soften);
}

}  // namespace cofactor::solvers
