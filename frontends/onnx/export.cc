#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/frontends/onnx/tensor_proto.h"
#include "cofactor/frontends/onnx/translate.h"
#include "cofactor/runtime/inference.h"
#include "cofactor/runtime/rewrite.h"

namespace cofactor {
namespace {

constexpr int64_t kExportedOpset = 22;
constexpr int64_t kExportedIrVersion = 10;

std::vector<Value> ExpandInternal(GraphBuilder& builder, Node node) {
  if (node.op->domain != kInternalDomain) return builder.Add(std::move(node));
  const auto outputs = node.op->export_as
                           ? Infer(builder.graph(), node)
                           : Unsupported(node.Describe(), " cannot be written to a file");
  if (!outputs.ok()) return {node.outputs.size(), builder.Fail(outputs.status())};
  return node.op->export_as({builder, node, builder[node.inputs], *outputs});
}

class UniqueNames {
 public:
  std::string Take(const std::string& wanted) {
    std::string name = wanted;
    while (!uses_.emplace(name, 0).second) name = absl::StrCat(wanted, "_", ++uses_[wanted]);
    return name;
  }

 private:
  absl::flat_hash_map<std::string, int> uses_;
};

absl::Status WriteAttribute(const Attribute& attribute, onnx::AttributeProto& proto) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&attribute)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Ints>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<std::vector<double>>(&attribute)) {
    proto.set_type(onnx::AttributeProto::FLOATS);
    for (const double element : *reals) proto.add_floats(static_cast<float>(element));
  } else if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
    proto.set_type(onnx::AttributeProto::TENSOR);
    COFACTOR_ASSIGN_OR_RETURN(*proto.mutable_t(), ToProto(*tensor, ""));
  } else {
    return Unsupported("a subgraph cannot be written");
  }
  return absl::OkStatus();
}

class Exporter {
 public:
  Exporter(const Graph& graph, const ExportOptions& options)
      : graph_(graph), options_(options), used_(graph.UsedValues()), names_(graph.values.size()) {}

  absl::StatusOr<onnx::ModelProto> Run() && {
    COFACTOR_RETURN_IF_ERROR(NameValues());
    proto().set_name(graph_.name.empty() ? "graph" : graph_.name);
    for (const GraphInput& input : graph_.inputs) {
      Declare(*proto().add_input(), names_[input.value], input.value);
      COFACTOR_RETURN_IF_ERROR(AddWeight(input.value, input.default_value));
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id)
      COFACTOR_RETURN_IF_ERROR(AddWeight(id, graph_[id].constant));
    for (const Node& node : graph_.nodes)
      COFACTOR_RETURN_IF_ERROR(Annotate(AddNode(node), node.Describe()));
    for (const GraphOutput& output : graph_.outputs) AddOutput(output);
    if (!not_standard_.empty()) {
      return Unsupported("standard ONNX cannot express ",
                         absl::StrJoin(not_standard_, ", ", absl::PairFormatter(" ")));
    }
    model_.set_ir_version(kExportedIrVersion);
    model_.set_producer_name("cofactor");
    for (const std::string_view domain : domains_) {
      onnx::OperatorSetIdProto& opset = *model_.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(domain.empty() ? kExportedOpset : 1);
    }
    return std::move(model_);
  }

 private:
  onnx::GraphProto& proto() { return *model_.mutable_graph(); }

  // Inputs and outputs keep their names, and other values keep theirs where they can.
  absl::Status NameValues() {
    UniqueNames unique;
    for (const GraphInput& input : graph_.inputs)
      names_[input.value] = unique.Take(graph_[input.value].name);
    for (const GraphOutput& output : graph_.outputs) {
      if (names_[output.value] == output.name) continue;
      if (unique.Take(output.name) != output.name)
        return Invalid("an input and a different output are both named \"", output.name, "\"");
      if (names_[output.value].empty() && graph_[output.value].producer >= 0)
        names_[output.value] = output.name;
      if (graph_[output.value].name == output.name && names_[output.value].empty())
        names_[output.value] = output.name;
    }
    for (const bool has_name : {true, false}) {
      for (size_t id = 0; id < names_.size(); ++id) {
        const std::string& label = graph_.values[id].name;
        if (names_[id].empty() && label.empty() != has_name)
          names_[id] = unique.Take(has_name ? label : "t");
      }
    }
    return absl::OkStatus();
  }

  void Declare(onnx::ValueInfoProto& declaration, const std::string& name, ValueId id) const {
    declaration.set_name(name);
    *declaration.mutable_type() = ToProto(graph_[id].type);
  }

  absl::Status AddWeight(ValueId id, const Tensor& value) {
    if (!value.defined()) return absl::OkStatus();
    COFACTOR_ASSIGN_OR_RETURN(*proto().add_initializer(), ToProto(value, names_[id]));
    return absl::OkStatus();
  }

  std::string_view ChooseDomain(const Node& node) {
    const OpDef& op = *node.op;
    if (kComplexTypes.Has(graph_.ElementType(node))) {
      if (options_.strict)
        not_standard_.emplace("complex " + op.name, "(in " + node.Describe() + ")");
      return op.domain;
    }
    if (op.name == "Det" || op.domain.empty()) return "";
    if (!options_.strict) return op.domain;
    if (op.name == "Inverse" && node.check && !used_[node.outputs.back()]) return kMicrosoftDomain;
    not_standard_.emplace(op.name == "Inverse" ? "Inverse with `info` or without `check`" : op.name,
                          "(in " + node.Describe() + ")");
    return op.domain;
  }

  absl::Status AddNode(const Node& node) {
    const OpDef& op = *node.op;
    onnx::NodeProto& added = *proto().add_node();
    const std::string_view domain = *domains_.insert(ChooseDomain(node)).first;
    added.set_domain(domain);
    added.set_op_type(op.name);
    added.set_name(node_names_.Take(node.name));
    for (const ValueId input : node.inputs) added.add_input(input == kNoValue ? "" : names_[input]);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      added.add_output(op.outputs[i].optional && !used_[node.outputs[i]] ? ""
                                                                         : names_[node.outputs[i]]);
    }
    for (auto* list : {added.mutable_input(), added.mutable_output()}) {
      while (!list->empty() && list->rbegin()->empty()) list->RemoveLast();
    }
    Attributes attributes = node.attributes;
    std::erase_if(attributes, [&](const auto& entry) {
      return SameAttribute(entry.second, op.attributes.at(entry.first)) &&
             std::ranges::count(op.required_attributes, entry.first) == 0;
    });
    if (op.has_check && domain != kMicrosoftDomain) attributes["check"] = int64_t{node.check};
    for (const auto& [name, value] : attributes) {
      onnx::AttributeProto& attribute = *added.add_attribute();
      attribute.set_name(name);
      COFACTOR_RETURN_IF_ERROR(WriteAttribute(value, attribute));
    }
    return absl::OkStatus();
  }

  void AddOutput(const GraphOutput& output) {
    Declare(*proto().add_output(), output.name, output.value);
    if (names_[output.value] == output.name) return;
    onnx::NodeProto& identity = *proto().add_node();
    identity.set_op_type("Identity");
    identity.add_input(names_[output.value]);
    identity.add_output(output.name);
  }

  const Graph& graph_;
  const ExportOptions& options_;
  std::vector<bool> used_;
  std::vector<std::string> names_;
  UniqueNames node_names_;
  std::set<std::string_view> domains_ = {""};
  std::map<std::string, std::string> not_standard_;  // an example for each operator
  onnx::ModelProto model_;
};

}  // namespace

absl::Status SaveOnnx(const absl::StatusOr<Graph>& graph, const Path& path,
                      const ExportOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  if (HasExtension(path, ".onnxtxt"))
    return Invalid("cannot write ", path.string(), ": models are written in binary, as .onnx");
  COFACTOR_ASSIGN_OR_RETURN(Graph expanded, Rewrite(*graph, ExpandInternal));
  COFACTOR_ASSIGN_OR_RETURN(expanded, Rebuild(expanded));
  COFACTOR_ASSIGN_OR_RETURN(const onnx::ModelProto model, Exporter(expanded, options).Run());
  return SaveMessage(model, path);
}

}  // namespace cofactor
