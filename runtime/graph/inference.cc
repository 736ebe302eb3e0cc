#include "cofactor/runtime/graph/inference.h"

#include <array>

#include "absl/strings/str_join.h"
#include "cofactor/runtime/graph/control_flow.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {
namespace {

absl::Status CompleteAttributes(Node& node) {
  constexpr std::array<std::string_view, std::variant_size_v<Attribute>> kKinds = {
      "an integer",       "a float",  "a string", "a list of integers",
      "a list of floats", "a tensor", "a graph"};
  for (const auto& [name, value] : node.attributes) {
    const auto declared = node.op->attributes.find(name);
    if (declared == node.op->attributes.end()) {
      return Unsupported("the attribute \"", name, "\" is not supported");
    }
    if (declared->second.index() != value.index()) {
      return Invalid("the attribute \"", name, "\" must be ", kKinds[declared->second.index()],
                     ", not ", kKinds[value.index()]);
    }
  }
  for (const std::string& name : node.op->required_attributes) {
    if (!node.attributes.contains(name)) return Invalid("the attribute \"", name, "\" is missing");
  }
  node.attributes.insert(node.op->attributes.begin(), node.op->attributes.end());
  return absl::OkStatus();
}

absl::Status CompleteInputs(const Graph& graph, Node& node) {
  const OpDef& op = *node.op;
  if (node.inputs.size() > op.inputs.size() && !op.inputs.back().variadic) {
    return Invalid("it has ", node.inputs.size(), " inputs, but takes at most ", op.inputs.size());
  }
  node.inputs.resize(std::max(node.inputs.size(), op.inputs.size()), kNoValue);
  const DType element_type = graph.ElementType(node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const InputDef& input = op.input(i);
    if (node.inputs[i] == kNoValue) {
      if (input.optional) continue;
      return Invalid("the input ", input.name, " is missing");
    }
    const DType dtype = graph[node.inputs[i]].type.dtype;
    const TypeSet allowed = input.types.empty() ? op.types : input.types;
    if (!allowed.Has(dtype)) {
      return Invalid(input.name, " is ", NameOf(dtype), ", but must be one of ",
                     allowed.ToString());
    }
    if (input.types.empty() && dtype != element_type) {
      return Invalid("the types ", NameOf(element_type), " and ", NameOf(dtype), " differ");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ValueInfo>> InferControlFlow(const Graph& graph, const Node& node) {
  size_t captures = 0;
  for (const auto& [name, subgraph] : node.Subgraphs()) {
    if (subgraph == nullptr || subgraph->num_captures > subgraph->inputs.size())
      return Invalid("the subgraph \"", name, "\" is malformed");
    captures += subgraph->num_captures;
  }
  if (captures > node.inputs.size()) return Invalid("it has too few inputs for what it captures");
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoValue && (!node.op->input(i).optional || i >= node.NumOwnInputs()))
      return Invalid("input ", i, " is missing");
  }
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<TensorType> types,
                            node.op->control->infer(graph, node));
  if (types.empty()) return Invalid("it has no outputs");
  std::vector<ValueInfo> outputs(types.size());
  for (size_t i = 0; i < types.size(); ++i) outputs[i].type = types[i];
  return outputs;
}

absl::StatusOr<std::vector<ValueInfo>> InferOutputs(const Graph& graph, Node& node) {
  const OpDef& op = *node.op;
  COFACTOR_RETURN_IF_ERROR(CompleteAttributes(node));
  if (op.control != nullptr) return InferControlFlow(graph, node);
  COFACTOR_RETURN_IF_ERROR(CompleteInputs(graph, node));
  DType result_type = graph.ElementType(node);
  if (op.type_rule) {
    COFACTOR_ASSIGN_OR_RETURN(result_type, op.type_rule(result_type, node));
  }
  std::vector<ValueInfo> outputs(op.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputDef& output = op.outputs[i];
    outputs[i].type.dtype = output.dtype == kNoType ? result_type : output.dtype;
    if (output.from_type != nullptr) outputs[i].type.dtype = output.from_type(result_type);
  }
  const auto has_rank = [&](size_t i) {
    return node.inputs[i] == kNoValue || graph[node.inputs[i]].type.dims || op.input(i).any_rank;
  };
  if (std::ranges::all_of(std::views::iota(size_t{0}, node.inputs.size()), has_rank)) {
    ShapeContext context(graph, node, outputs);
    COFACTOR_RETURN_IF_ERROR(op.shape_rule(context));
  }
  for (const ValueInfo& output : outputs) COFACTOR_RETURN_IF_ERROR(CheckType(output.type));
  return outputs;
}

// ` (inputs: "a" float32[3,4], int64[2])`
std::string DescribeInputs(const Graph& graph, const Node& node) {
  std::vector<std::string> parts;
  for (const ValueId id : node.inputs) {
    if (id == kNoValue) continue;
    const ValueInfo& input = graph[id];
    parts.push_back((input.name.empty() ? "" : "\"" + input.name + "\" ") + ToString(input.type));
  }
  if (parts.empty()) return "";
  return absl::StrCat(parts.size() == 1 ? " (input: " : " (inputs: ", absl::StrJoin(parts, ", "),
                      ")");
}

}  // namespace

absl::Status CheckType(const TensorType& type) {
  if (!kAllTypes.Has(type.dtype)) return Invalid("it has no element type");
  if (!type.dims) return absl::OkStatus();
  Shape known;
  for (const Dim& dim : *type.dims) known.push_back(dim.size.value_or(1));
  return CheckShape(known);
}

ValueInfo ConstantInfo(const Tensor& value, std::string name) {
  ValueInfo info{.name = std::move(name), .type = value.type(), .constant = value};
  if (kIndexTypes.Has(value.dtype()) && value.shape().size() <= 1 &&
      value.size() <= kMaxFollowedElements) {
    if (const auto wide = value.As(kInt64); wide.ok())
      info.elements = ToDims(wide->values<int64_t>());
  }
  return info;
}

absl::StatusOr<std::vector<ValueInfo>> Infer(const Graph& graph, Node& node) {
  auto outputs = InferOutputs(graph, node);
  if (outputs.ok()) return outputs;
  return absl::Status(
      outputs.status().code(),
      absl::StrCat(node.Describe(), ": ", outputs.status().message(), DescribeInputs(graph, node)));
}

}  // namespace cofactor
