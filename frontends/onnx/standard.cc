#include "cofactor/frontends/onnx/standard.h"

#include <onnx/checker.h>
#include <onnx/defs/schema.h>

#include "absl/strings/ascii.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/runtime/graph/inference.h"
#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// The writer itself spells a Draw.
bool IsInternal(const Node& node) {
  return node.op->domain == kInternalDomain && node.op->name != "Draw";
}

std::vector<Value> ExpandForFile(GraphBuilder& builder, Node node) {
  if (!node.op->export_as && !IsInternal(node)) return builder.Add(std::move(node));
  const auto outputs = node.op->export_as
                           ? Infer(builder.graph(), node)
                           : Unsupported(node.Describe(), " cannot be written to a file");
  if (!outputs.ok()) return {node.outputs.size(), builder.Fail(outputs.status())};
  const std::vector<Value> expanded =
      node.op->export_as({builder, node, builder[node.inputs], *outputs});
  return expanded.empty() ? builder.Add(std::move(node)) : expanded;
}

bool StandardTakes(const Node& node, DType dtype) {
  const OpDef& op = *node.op;
  const auto* schema = onnx::OpSchemaRegistry::Schema(op.name, static_cast<int>(OpsetFor(op.name)));
  if (!op.domain.empty() || op.control != nullptr || schema == nullptr) return true;
  const auto typed =
      std::ranges::find_if(op.inputs, [](const InputDef& in) { return in.types.empty(); });
  const std::string name = absl::AsciiStrToLower(onnx::TensorProto::DataType_Name(int{dtype}));
  return std::ranges::any_of(schema->inputs()[typed - op.inputs.begin()].GetTypes(),
                             [&](onnx::DataType type) { return *type == "tensor(" + name + ")"; });
}

// Integers wrap, so int64 gives the right bits of any narrower result, and of a uint64.
std::vector<Value> WidenForFile(GraphBuilder& builder, Node node) {
  const DType narrow = builder.graph().ElementType(node);
  if (!(kRealTypes | kBool).Has(narrow) || StandardTakes(node, narrow))
    return builder.Add(std::move(node));
  const DType wide = kFloatTypes.Has(narrow) ? kFloat32 : kInt64;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoValue && node.op->input(i).types.empty())
      node.inputs[i] = Cast(builder[node.inputs[i]], wide).id();
  }
  std::vector<Value> outputs = builder.Add(node);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.op->outputs[i].dtype == kNoType) outputs[i] = Cast(outputs[i], narrow);
  }
  return outputs;
}

absl::StatusOr<Graph> OneGraphInFileTerms(Graph graph) {
  do {
    COFACTOR_ASSIGN_OR_RETURN(graph, Rewrite(graph, ExpandForFile));
  } while (std::ranges::any_of(graph.nodes, IsInternal));
  COFACTOR_ASSIGN_OR_RETURN(graph, Rewrite(graph, WidenForFile));
  return Rebuild(graph);
}

}  // namespace

int64_t OpsetFor(const std::string& op) {
  return op == "BitCast" || op == "CumProd" ? 26 : kUsualOpset;
}

absl::StatusOr<Graph> InFileTerms(const Graph& graph) {
  return TransformWithSubgraphs(graph, OneGraphInFileTerms);
}

absl::Status CheckStandard(const onnx::ModelProto& model) {
  try {
    onnx::checker::check_model(model, /*full_check=*/true);
    return absl::OkStatus();
  } catch (const std::runtime_error& error) {
    return Unsupported("the file would not be standard ONNX: ", error.what());
  }
}

}  // namespace cofactor
