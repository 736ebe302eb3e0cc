#include "cofactor/frontends/onnx/weights.h"

#include "cofactor/frontends/onnx/load.h"
#include "cofactor/frontends/onnx/tensor_proto.h"

namespace cofactor {
namespace {

absl::Status Embed(onnx::TensorProto& proto, const Path& file) {
  if (proto.data_location() != onnx::TensorProto::EXTERNAL) return absl::OkStatus();
  COFACTOR_ASSIGN_OR_RETURN(const Tensor tensor, FromProto(proto, file));
  COFACTOR_ASSIGN_OR_RETURN(proto, ToProto(tensor, proto.name()));
  return absl::OkStatus();
}

absl::Status Embed(onnx::GraphProto& graph, const Path& file) {
  absl::Status status;
  for (onnx::TensorProto& weight : *graph.mutable_initializer()) status.Update(Embed(weight, file));
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) status.Update(Embed(*attribute.mutable_t(), file));
      if (attribute.has_g()) status.Update(Embed(*attribute.mutable_g(), file));
    }
  }
  return status;
}

// The initializer with this name. It takes the place of a Constant node, or is added to an input.
absl::StatusOr<onnx::TensorProto*> PlaceOf(const std::string& name, onnx::GraphProto& graph) {
  auto& weights = *graph.mutable_initializer();
  const auto weight = std::ranges::find(weights, name, &onnx::TensorProto::name);
  if (weight != weights.end()) return &*weight;
  const auto constant = std::ranges::find_if(graph.node(), [&](const onnx::NodeProto& node) {
    return node.op_type() == "Constant" && std::ranges::count(node.output(), name) > 0;
  });
  if (constant != graph.node().end()) {
    graph.mutable_node()->erase(constant);
  } else if (std::ranges::count(graph.input(), name, &onnx::ValueInfoProto::name) == 0) {
    return Invalid("\"", name, "\" is no weight or input of the model's main graph");
  }
  return weights.Add();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> TrainableWeights(const Path& model) {
  COFACTOR_ASSIGN_OR_RETURN(const onnx::ModelProto proto, ReadModel(model));
  std::vector<std::string> names;
  for (const onnx::TensorProto& weight : proto.graph().initializer()) {
    onnx::TypeProto declared;
    declared.mutable_tensor_type()->set_elem_type(weight.data_type());
    COFACTOR_ASSIGN_OR_RETURN(const TensorType type, FromProto(declared));
    if (kInexactTypes.Has(type.dtype)) names.push_back(weight.name());
  }
  return names;
}

absl::Status SaveWithWeights(const Path& model, const NamedTensors& weights, const Path& copy) {
  // Before it, every initializer had to be listed as an input.
  constexpr int64_t kIrWithWeightsApart = 4;
  COFACTOR_ASSIGN_OR_RETURN(onnx::ModelProto proto, ReadModel(model));
  proto.set_ir_version(std::max(proto.ir_version(), kIrWithWeightsApart));
  for (const auto& [name, tensor] : weights) {
    COFACTOR_ASSIGN_OR_RETURN(onnx::TensorProto* const place,
                              PlaceOf(name, *proto.mutable_graph()));
    COFACTOR_ASSIGN_OR_RETURN(const Tensor on_host, tensor.To({}));
    COFACTOR_ASSIGN_OR_RETURN(*place, ToProto(on_host, name));
  }
  COFACTOR_RETURN_IF_ERROR(Embed(*proto.mutable_graph(), model));
  COFACTOR_ASSIGN_OR_RETURN(const std::string bytes, Serialize(proto));
  return ReplaceAtomically(copy, [&](const Path& file) { return WriteFile(file, {bytes}); });
}

}  // namespace cofactor
