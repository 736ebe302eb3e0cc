#include "cofactor/frontends/onnx/weights.h"

#include <set>

#include "cofactor/frontends/onnx/import.h"
#include "cofactor/frontends/onnx/tensor_proto.h"
#include "cofactor/frontends/onnx/translate.h"

namespace cofactor {
namespace {

absl::Status EmbedTensor(onnx::TensorProto& proto, const Path& file) {
  if (proto.data_location() != onnx::TensorProto::EXTERNAL) return absl::OkStatus();
  COFACTOR_ASSIGN_OR_RETURN(const Tensor tensor, FromProto(proto, file));
  COFACTOR_ASSIGN_OR_RETURN(proto, ToProto(tensor, proto.name()));
  return absl::OkStatus();
}

// Every tensor that the message holds, at any depth.
absl::Status Embed(google::protobuf::Message& message, const Path& file) {
  if (auto* tensor = google::protobuf::DynamicCastMessage<onnx::TensorProto>(&message))
    return EmbedTensor(*tensor, file);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  absl::Status status;
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated())
      status.Update(Embed(*reflection.MutableMessage(&message, field), file));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      status.Update(Embed(*reflection.MutableRepeatedMessage(&message, field, i), file));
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
  auto& sparse = *graph.mutable_sparse_initializer();
  const auto is_named = [&](const onnx::SparseTensorProto& s) { return s.values().name() == name; };
  if (const auto found = std::ranges::find_if(sparse, is_named); found != sparse.end()) {
    sparse.erase(found);
  } else if (constant != graph.node().end()) {
    graph.mutable_node()->erase(constant);
  } else if (std::ranges::count(graph.input(), name, &onnx::ValueInfoProto::name) == 0) {
    return Invalid("\"", name, "\" is no weight or input of the model's main graph");
  }
  return weights.Add();
}

absl::StatusOr<std::vector<std::string>> TrainableIn(const onnx::ModelProto& proto) {
  const onnx::GraphProto& graph = proto.graph();
  std::set<std::string> fixed;
  for (const auto& entry : proto.metadata_props()) {
    if (entry.key().starts_with(kStateKey)) fixed.insert(entry.key().substr(kStateKey.size()));
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.op_type() == "BatchNormalization" && node.input_size() == 5)
      fixed.insert({node.input(3), node.input(4)});
  }
  const bool is_foreign = !proto.producer_name().empty() && proto.producer_name() != "cofactor";
  std::vector<std::string> names;
  for (const onnx::TensorProto& weight : graph.initializer()) {
    if (!kInexactTypes.Has(static_cast<DType>(weight.data_type())) || fixed.contains(weight.name()))
      continue;
    if (is_foreign && weight.dims().empty()) {
      return Invalid("\"", weight.name(), "\" may be a weight or a literal, since ",
                     proto.producer_name(), " writes both alike: name the weights to train");
    }
    names.push_back(weight.name());
  }
  return names;
}

}  // namespace

ModelFacts FactsOf(const onnx::ModelProto& model) {
  ModelFacts facts{.producer = model.producer_name(),
                   .domain = model.domain(),
                   .description = model.doc_string(),
                   .graph_name = model.graph().name(),
                   .graph_description = model.graph().doc_string(),
                   .version = model.model_version(),
                   .trainable_weights = TrainableIn(model)};
  for (const auto& entry : model.metadata_props()) facts.metadata[entry.key()] = entry.value();
  return facts;
}

absl::StatusOr<std::vector<std::string>> TrainableWeights(const Path& model) {
  COFACTOR_ASSIGN_OR_RETURN(const onnx::ModelProto proto, ReadModel(model));
  return TrainableIn(proto);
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
  COFACTOR_RETURN_IF_ERROR(Embed(proto, model));
  COFACTOR_ASSIGN_OR_RETURN(const std::string bytes, Serialize(proto));
  return ReplaceAtomically(copy, [&](const Path& file) { return WriteFile(file, {bytes}); });
}

}  // namespace cofactor
