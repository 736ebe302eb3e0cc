// Gives the subgraphs of a node the shapes that its inputs have.
#include "cofactor/ops/control/laid_out.h"
#include "cofactor/ops/control/loop_inputs.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// A capture that is a constant here becomes one there.
void SetCaptures(Graph& subgraph, const std::vector<Value>& captures) {
  for (size_t i = subgraph.inputs.size() - captures.size(); const Value capture : captures) {
    ValueInfo& input = subgraph.values[subgraph.inputs[i++].value];
    input.type = capture.info().type;
    input.constant = capture.info().constant;
  }
}

}  // namespace

absl::StatusOr<std::vector<Value>> SpecialiseIf(GraphBuilder& builder, Node node,
                                                SubgraphSimplifier simplify) {
  const std::vector<Value> inputs = builder[node.inputs];
  const Tensor known = inputs[0].info().constant;
  for (const auto& [name, subgraph] : node.Subgraphs()) {
    if (known.defined() && known.values<const bool>()[0] != (name == "then_branch")) continue;
    const std::vector<Value> captures = CapturesOf(node, name, inputs);
    Graph branch = *subgraph;
    SetCaptures(branch, captures);
    COFACTOR_ASSIGN_OR_RETURN(const Subgraph simplified, simplify(std::move(branch)));
    if (known.defined()) return Inline(builder, *simplified, captures);
    node.attributes[name] = simplified;
  }
  std::vector<Value> outputs = builder.Add(node);
  if (std::ranges::all_of(outputs, [](Value y) { return y.info().type.shape().has_value(); }))
    return outputs;
  return Unsupported(node.Describe(), " has branches whose results differ in shape");
}

absl::StatusOr<std::vector<Value>> SpecialiseLoopOrScan(GraphBuilder& builder, Node node,
                                                        SubgraphSimplifier simplify) {
  const LoopParts parts(node);
  const LoopInputs inputs(node, builder[node.inputs]);
  const auto refuse = [&](std::string_view why) { return Unsupported(node.Describe(), " ", why); };
  if (!parts.is_scan && parts.stacked > 0) return refuse("stacks values until its condition fails");
  if (parts.is_scan && inputs.sequences[0].dim(0).size == 0) return refuse("has no iterations");
  Graph body = parts.body;
  const auto parameter = [&](size_t i) -> TensorType& {
    return body.values[body.inputs[parts.first_input + i].value].type;
  };
  for (size_t i = 0; i < parts.carried; ++i) parameter(i) = inputs.carried[i].info().type;
  for (size_t i = 0; i < parts.sequences; ++i)
    parameter(parts.carried + i) = ItemType(inputs.sequences[i].info().type);
  SetCaptures(body, inputs.captures);
  if (parts.is_scan) {
    COFACTOR_ASSIGN_OR_RETURN(body, WithSumsExposed(std::move(body)));
  }
  COFACTOR_ASSIGN_OR_RETURN(const Subgraph simplified, simplify(std::move(body)));
  for (size_t i = 0; i < parts.carried; ++i) {
    const ValueId next = simplified->outputs[parts.first_result + i].value;
    if ((*simplified)[next].type.shape() != inputs.carried[i].shape())
      return refuse("carries a value whose shape changes");
  }
  node.attributes["body"] = simplified;
  return builder.Add(std::move(node));
}

}  // namespace cofactor
