#include "cofactor/frontends/onnx/prepare.h"

#include "cofactor/frontends/onnx/translate.h"

namespace cofactor {
namespace {

// The values that a Gradient names become its inputs, so that they are read before it.
void AddNamedInputs(onnx::NodeProto& gradient) {
  for (const std::string_view name : {"xs", "zs", "y"}) {
    for (const onnx::AttributeProto& attribute : gradient.attribute()) {
      if (attribute.name() != name) continue;
      for (const std::string& value : SplitStrings(attribute.s())) gradient.add_input(value);
    }
  }
}

void PrepareNodes(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    ForEachSubgraph(node, PrepareNodes);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.type() != onnx::AttributeProto::STRINGS) continue;
      attribute.set_type(onnx::AttributeProto::STRING);
      for (const std::string& text : attribute.strings())
        attribute.mutable_s()->append(text).push_back('\0');
    }
    if (QualifiedName(node.domain(), node.op_type()) == kGradientOp) AddNamedInputs(node);
  }
}

// ONNX's tools stamp a model with the opset in which its operators last changed, and Not never has.
void RaiseOpsetOfNot(onnx::ModelProto& model) {
  const auto is_not = [](const onnx::NodeProto& node) { return node.op_type() == "Not"; };
  if (!std::ranges::all_of(model.graph().node(), is_not)) return;
  for (onnx::OperatorSetIdProto& opset : *model.mutable_opset_import()) {
    if (ShortDomain(opset.domain()).empty())
      opset.set_version(std::max<int64_t>(opset.version(), 7));
  }
}

}  // namespace

absl::Status PrepareModel(onnx::ModelProto& model) {
  COFACTOR_RETURN_IF_ERROR(InlineFunctions(model));
  COFACTOR_RETURN_IF_ERROR(CheckSupport(model));
  RaiseOpsetOfNot(model);
  PrepareNodes(*model.mutable_graph());
  return absl::OkStatus();
}

void ForEachSubgraph(onnx::NodeProto& node, absl::FunctionRef<void(onnx::GraphProto&)> visit) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) visit(*attribute.mutable_g());
  }
}

std::string_view ShortDomain(const std::string& written) {
  return written == "ai.onnx" ? "" : std::string_view(written);
}

int64_t VersionOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& opsets,
                  std::string_view domain) {
  for (const onnx::OperatorSetIdProto& opset : opsets) {
    if (ShortDomain(opset.domain()) == domain) return opset.version();
  }
  return 0;
}

}  // namespace cofactor
