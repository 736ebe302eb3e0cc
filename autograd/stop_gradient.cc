#include "cofactor/autograd/stop_gradient.h"

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

absl::Status SameShapeRule(ShapeContext& context) {
  context.output(0).type.dims = context.input(0).type.dims;
  return absl::OkStatus();
}

// Where dxᵢ reads y it gets the node's output, which has the gradient that a second derivative
// needs.
Gradients CustomGradientRule(const RuleContext& c) {
  Gradients terms(c.inputs.size());
  for (size_t i = 2; i < c.inputs.size(); i += 2) {
    if (!c.needs[i]) continue;
    if (i + 1 == c.inputs.size() || !c.inputs[i + 1])
      return c.Refuse("its own gradient could not be written into the model");
    terms[i] = Substitute({c.inputs[i + 1]}, {{c.inputs[0].id(), c.outputs[0]},
                                              {c.inputs[1].id(), c.cotangents[0]}})[0];
  }
  return terms;
}

// Before the graph is cut into stages, so that none computes a dxᵢ.
absl::StatusOr<Graph> DropCustomGradients(Graph graph, const SessionOptions& /*options*/) {
  const OpDef* const custom = Registry::Default().FindOp("CustomGradient");
  if (std::ranges::count(graph.nodes, custom, &Node::op) == 0) return graph;
  return Rewrite(graph, [&](GraphBuilder& builder, Node node) {
    return node.op == custom ? std::vector{builder[node.inputs[0]]} : builder.Add(std::move(node));
  });
}

}  // namespace

void DefineGradientOverrides(Registry& registry) {
  OpDef op = {.name = "StopGradient",
              .domain = std::string(kLinalgDomain),
              .types = kInexactTypes,
              .inputs = {{"X"}},
              .shape_rule = SameShapeRule,
              .lower = [](const Replacement& r) { return std::vector{r.inputs[0]}; },
              .aliases_input = true};
  Define(registry, op);
  op.name = "CustomGradient";
  op.inputs.push_back({.name = "cotangent", .any_rank = true});
  op.inputs.push_back({.name = "pairs",
                       .types = kInexactTypes,
                       .optional = true,
                       .variadic = true,
                       .any_rank = true});
  Define(registry, op);
  registry.AddPass(DropCustomGradients);
}

void AddCustomGradientRules(RuleTable& rules) {
  rules["StopGradient"] = [](const RuleContext&) { return Gradients(); };
  rules["CustomGradient"] = CustomGradientRule;
}

}  // namespace cofactor
