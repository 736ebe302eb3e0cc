#include "cofactor/frontends/onnx/prepare.h"

#include "cofactor/frontends/onnx/tensor_proto.h"
#include "cofactor/frontends/onnx/translate.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {
namespace {

constexpr int64_t kOldestOpset = 6;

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
      opset.set_version(std::max(opset.version(), kOldestOpset));
  }
}

// An operator's meaning can change from one version to the next, so a newer one is not guessed at.
absl::Status CheckVersions(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& opsets) {
  const std::map<std::string_view, int64_t> newest = {
      {"", 29}, {kLinalgDomain, 1}, {kMicrosoftDomain, 1}, {"ai.onnx.ml", 5}};
  for (const onnx::OperatorSetIdProto& opset : opsets) {
    const std::string_view domain = ShortDomain(opset.domain());
    const auto refuse = [&](std::string_view why, int64_t limit) {
      return Unsupported("opset ", opset.version(), domain.empty() ? "" : " of ", domain, why,
                         limit);
    };
    if (newest.contains(domain) && opset.version() > newest.at(domain))
      return refuse(" is too new: the newest supported is ", newest.at(domain));
    if (domain.empty() && opset.version() < kOldestOpset)
      return refuse(" is too old: the oldest supported is ", kOldestOpset);
  }
  return absl::OkStatus();
}

// The first release left out a Loop's condition where it was true, and meant that of the body to be
// obeyed. Later ones write it.
void RestoreLoopConditions(onnx::GraphProto& graph, int& count) {
  for (int n = 0; n < graph.node_size(); ++n) {
    onnx::NodeProto& node = *graph.mutable_node(n);
    ForEachSubgraph(node, [&](onnx::GraphProto& inner) { RestoreLoopConditions(inner, count); });
    if (node.op_type() != "Loop" || node.input_size() < 2 || !node.input(1).empty()) continue;
    node.set_input(1, absl::StrCat("restored condition ", count++));
    *graph.add_initializer() = *ToProto(Tensor::Scalar(true), node.input(1));
  }
}

}  // namespace

absl::Status PrepareModel(onnx::ModelProto& model) {
  RaiseOpsetOfNot(model);
  COFACTOR_RETURN_IF_ERROR(CheckVersions(model.opset_import()));
  for (const onnx::FunctionProto& function : model.functions())
    COFACTOR_RETURN_IF_ERROR(Annotate(CheckVersions(function.opset_import()), function.name()));
  COFACTOR_RETURN_IF_ERROR(InlineFunctions(model));
  COFACTOR_RETURN_IF_ERROR(CheckSupport(model));
  if (int count = 0; model.producer_name() == "cofactor")
    RestoreLoopConditions(*model.mutable_graph(), count);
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
