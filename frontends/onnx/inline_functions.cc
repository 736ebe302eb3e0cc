// libonnx's inliner passes over a function whose opset differs from the model's, which exporters
// write. Here each node keeps the opset of its function.
#include "absl/container/flat_hash_map.h"
#include "cofactor/frontends/onnx/prepare.h"
#include "cofactor/frontends/onnx/translate.h"
#include "cofactor/runtime/tensor/limits.h"

namespace cofactor {
namespace {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// The body of a function, in the terms of one call.
class Instantiation {
 public:
  // `prefix` makes the names inside the body unique.
  Instantiation(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                std::string prefix)
      : function_(function), call_(call), prefix_(std::move(prefix)) {}

  NodeProtos Body() && {
    for (int i = 0; i < function_.input_size(); ++i)
      names_[function_.input(i)] = i < call_.input_size() ? call_.input(i) : "";
    NodeProtos copies;
    for (int i = 0; i < call_.output_size(); ++i) {
      const std::string& name = call_.output(i);
      if (name.empty() || names_.emplace(function_.output(i), name).second) continue;
      onnx::NodeProto& copy = *copies.Add();  // the output is an input, or repeats
      copy.set_op_type("Identity");
      copy.add_input(names_[function_.output(i)]);
      copy.add_output(name);
    }
    NodeProtos body = function_.node();
    for (onnx::NodeProto& node : body) Adapt(node);
    body.MergeFrom(copies);
    return body;
  }

 private:
  void Rename(std::string& name) {
    if (!name.empty()) name = names_.try_emplace(name, prefix_ + name).first->second;
  }

  void Adapt(onnx::GraphProto& graph) {
    for (auto* values : {graph.mutable_input(), graph.mutable_output()}) {
      for (onnx::ValueInfoProto& value : *values) Rename(*value.mutable_name());
    }
    for (onnx::TensorProto& weight : *graph.mutable_initializer()) Rename(*weight.mutable_name());
    for (auto& sparse : *graph.mutable_sparse_initializer())
      Rename(*sparse.mutable_values()->mutable_name());
    for (onnx::NodeProto& node : *graph.mutable_node()) Adapt(node);
  }

  void Adapt(onnx::NodeProto& node) {
    if (!node.name().empty()) node.set_name(prefix_ + node.name());
    for (auto* names : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *names) Rename(name);
    }
    ForEachSubgraph(node, [&](onnx::GraphProto& graph) { Adapt(graph); });
    for (const onnx::AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
      const onnx::AttributeProto* value =
          attribute.ref_attr_name().empty() ? &attribute : Argument(attribute.ref_attr_name());
      if (value != nullptr) (*node.add_attribute() = *value).set_name(attribute.name());
    }
    const int64_t version = VersionOf(function_.opset_import(), ShortDomain(node.domain()));
    if (version == 0) return;
    onnx::AttributeProto& opset = *node.add_attribute();
    opset.set_name(kOpsetAttribute);
    opset.set_type(onnx::AttributeProto::INT);
    opset.set_i(version);
  }

  // The attribute of the call, or the function's default; null if there is neither.
  const onnx::AttributeProto* Argument(const std::string& name) const {
    for (const auto* attributes : {&call_.attribute(), &function_.attribute_proto()}) {
      for (const onnx::AttributeProto& attribute : *attributes) {
        if (attribute.name() == name) return &attribute;
      }
    }
    return nullptr;
  }

  const onnx::FunctionProto& function_;
  const onnx::NodeProto& call_;
  std::string prefix_;
  absl::flat_hash_map<std::string, std::string> names_;
};

absl::Status CheckCall(const onnx::FunctionProto& function, const onnx::NodeProto& call) {
  if (call.input_size() > function.input_size() || call.output_size() > function.output_size())
    return Invalid("it has more inputs or outputs than its function");
  for (const onnx::AttributeProto& attribute : call.attribute()) {
    const std::string& name = attribute.name();
    if (name != kOpsetAttribute && std::ranges::count(function.attribute(), name) == 0 &&
        std::ranges::count(function.attribute_proto(), name, &onnx::AttributeProto::name) == 0) {
      return Invalid("its function has no attribute \"", name, "\"");
    }
  }
  return absl::OkStatus();
}

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      if (!FindTranslator(ShortDomain(function.domain()), function.name()))
        functions_[{ShortDomain(function.domain()), function.name(), function.overload()}] =
            &function;
    }
  }

  // `depth` counts the calls and subgraphs around the graph.
  absl::Status Inline(onnx::GraphProto& graph, int depth) {
    return Append(std::exchange(*graph.mutable_node(), {}), graph, depth);
  }

 private:
  // Against a small file that doubles at every level.
  static constexpr int64_t kMaxNodes = 1'000'000;
  static constexpr size_t kMaxBytes = size_t{1} << 30;

  absl::Status Append(NodeProtos nodes, onnx::GraphProto& graph, int depth) {
    if (depth > 2 * kMaxNesting)
      return Invalid("subgraphs are nested more than ", kMaxNesting, " deep");
    if (nodes_met_ += 1 + nodes.size(); nodes_met_ > kMaxNodes || bytes_added_ > kMaxBytes) {
      return Invalid("the functions expand past the limit of ", kMaxNodes, " nodes or ", kMaxBytes,
                     " bytes");
    }
    for (onnx::NodeProto& node : nodes) {
      const auto found =
          functions_.find({ShortDomain(node.domain()), node.op_type(), node.overload()});
      absl::Status status;
      if (found == functions_.end()) {
        ForEachSubgraph(node, [&](onnx::GraphProto& inner) {
          if (status.ok()) status = Inline(inner, depth + 1);
        });
        COFACTOR_RETURN_IF_ERROR(status);
        *graph.add_node() = std::move(node);
        continue;
      }
      const onnx::FunctionProto& function = *found->second;
      if (depth >= kMaxNesting) {
        return Invalid("the function ", function.name(), " calls itself, or is nested more than ",
                       kMaxNesting, " deep");
      }
      COFACTOR_RETURN_IF_ERROR(
          Annotate(CheckCall(function, node), node.op_type() + " \"" + LabelOf(node) + "\""));
      const std::string prefix = absl::StrCat(function.name(), "#", ++calls_, "/");
      NodeProtos body = Instantiation(function, node, prefix).Body();
      for (const onnx::NodeProto& added : body) bytes_added_ += added.ByteSizeLong();
      COFACTOR_RETURN_IF_ERROR(Append(std::move(body), graph, depth + 1));
    }
    return absl::OkStatus();
  }

  // By domain, name and overload.
  std::map<std::array<std::string_view, 3>, const onnx::FunctionProto*> functions_;
  int64_t calls_ = 0;
  int64_t nodes_met_ = 0;
  size_t bytes_added_ = 0;
};

}  // namespace

absl::Status InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return absl::OkStatus();
  // A domain that only functions use need not be among the model's.
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const onnx::OperatorSetIdProto& opset : function.opset_import()) {
      if (VersionOf(model.opset_import(), ShortDomain(opset.domain())) == 0)
        *model.add_opset_import() = opset;
    }
  }
  return Inliner(model).Inline(*model.mutable_graph(), 0);
}

}  // namespace cofactor
