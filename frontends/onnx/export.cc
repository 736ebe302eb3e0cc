#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/frontends/onnx/parts.h"
#include "cofactor/frontends/onnx/standard.h"
#include "cofactor/frontends/onnx/tensor_proto.h"
#include "cofactor/frontends/onnx/translate.h"
#include "cofactor/runtime/graph/inference.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

constexpr int64_t kExportedIrVersion = 10;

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

// Any but a subgraph.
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
  } else {
    proto.set_type(onnx::AttributeProto::TENSOR);
    COFACTOR_ASSIGN_OR_RETURN(*proto.mutable_t(), ToProto(std::get<Tensor>(attribute), ""));
  }
  return absl::OkStatus();
}

// What the graphs of one model share.
struct ModelState {
  const ExportOptions& options;
  UniqueNames value_names = {};
  UniqueNames node_names = {};
  std::set<std::string_view> domains = {""};
  int64_t opset = kUsualOpset;
  std::map<std::string, std::string> not_standard = {};  // an example for each operator
  std::map<std::string, int> identities = {};            // the most inputs of each such operator
};

class GraphWriter {
 public:
  GraphWriter(const Graph& graph, ModelState& model, onnx::GraphProto& proto)
      : graph_(graph),
        model_(model),
        proto_(proto),
        used_(graph.UsedValues()),
        names_(graph.values.size()) {}

  absl::Status WriteMain() {
    COFACTOR_RETURN_IF_ERROR(NameInputsAndOutputs());
    return Write(graph_.outputs);
  }

 private:
  // In a file, a subgraph reads what it captures by the names that it has outside.
  absl::Status WriteSubgraph(const std::vector<std::string>& captured) {
    for (size_t i = 0; i < captured.size(); ++i)
      names_[graph_.inputs[graph_.inputs.size() - captured.size() + i].value] = captured[i];
    std::vector<GraphOutput> outputs = graph_.outputs;
    for (GraphOutput& output : outputs) output.name = model_.value_names.Take(output.name);
    return Write(outputs);
  }

  absl::Status Write(const std::vector<GraphOutput>& outputs) {
    NameOtherValues();
    proto_.set_name(graph_.name.empty() ? "graph" : graph_.name);
    for (const GraphInput& input :
         std::span(graph_.inputs).first(graph_.inputs.size() - graph_.num_captures)) {
      Declare(*proto_.add_input(), names_[input.value], input.value);
      COFACTOR_RETURN_IF_ERROR(AddWeight(input.value, input.default_value));
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id)
      COFACTOR_RETURN_IF_ERROR(AddConstant(id));
    for (const Node& node : graph_.nodes)
      COFACTOR_RETURN_IF_ERROR(Annotate(AddNode(node), node.Describe()));
    for (const GraphOutput& output : outputs) AddOutput(output);
    return absl::OkStatus();
  }

  // These keep their names.
  absl::Status NameInputsAndOutputs() {
    UniqueNames& unique = model_.value_names;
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
    return absl::OkStatus();
  }

  // These keep theirs where they can.
  void NameOtherValues() {
    for (const bool has_name : {true, false}) {
      for (size_t id = 0; id < names_.size(); ++id) {
        const std::string& label = graph_.values[id].name;
        if (names_[id].empty() && label.empty() != has_name)
          names_[id] = model_.value_names.Take(has_name ? label : "t");
      }
    }
  }

  void Declare(onnx::ValueInfoProto& declaration, const std::string& name, ValueId id) const {
    declaration.set_name(name);
    *declaration.mutable_type() = ToProto(graph_[id].type);
  }

  absl::Status AddWeight(ValueId id, const Tensor& value) {
    if (!value.defined()) return absl::OkStatus();
    COFACTOR_ASSIGN_OR_RETURN(*proto_.add_initializer(), ToProto(value, names_[id]));
    return absl::OkStatus();
  }

  // Only a weight is an initializer, since `fit` trains those.
  absl::Status AddConstant(ValueId id) {
    const ValueInfo& value = graph_[id];
    if (value.is_weight || !value.constant.defined()) return AddWeight(id, value.constant);
    onnx::NodeProto& node = *proto_.add_node();
    node.set_op_type("Constant");
    node.add_output(names_[id]);
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name("value");
    return WriteAttribute(value.constant, attribute);
  }

  std::string_view ChooseDomain(const Node& node) {
    const OpDef& op = *node.op;
    if (kComplexTypes.Has(graph_.ElementType(node))) {
      if (model_.options.strict)
        model_.not_standard.emplace("complex " + op.name, "(in " + node.Describe() + ")");
      return op.domain;
    }
    if (op.name == "Det" || op.domain.empty()) return "";
    if (op.name == "StopGradient" || op.name == "CustomGradient") {
      int& inputs = model_.identities[op.name];
      inputs = std::max(inputs, static_cast<int>(node.inputs.size()));
      return op.domain;
    }
    if (!model_.options.strict) return op.domain;
    if (op.name == "Inverse" && node.check && !used_[node.outputs.back()]) return kMicrosoftDomain;
    model_.not_standard.emplace(
        op.name == "Inverse" ? "Inverse with `info` or without `check`" : op.name,
        "(in " + node.Describe() + ")");
    return op.domain;
  }

  // ONNX takes an open shape only from a tensor, whose elements it does not read.
  void AddDraw(const Node& node) {
    const auto add = [&](std::string_view op, const std::string& input, const std::string& output) {
      onnx::NodeProto* added = proto_.add_node();
      added->set_op_type(op);
      added->set_name(model_.node_names.Take(node.name));
      added->add_input(input);
      added->add_output(output);
      return added;
    };
    const auto set = [](onnx::NodeProto& added, std::string_view name, const Attribute& value) {
      onnx::AttributeProto& attribute = *added.add_attribute();
      attribute.set_name(name);
      WriteAttribute(value, attribute).IgnoreError();  // which only a tensor can have
    };
    const std::string like = model_.value_names.Take("t");
    add("ConstantOfShape", names_[node.inputs[0]], like);
    onnx::NodeProto& draw = *add(node.Flag("normal") ? "RandomNormalLike" : "RandomUniformLike",
                                 like, names_[node.outputs[0]]);
    set(draw, "dtype", node.Int("dtype"));
    for (const double seed : node.Get<std::vector<double>>("seed")) set(draw, "seed", seed);
  }

  absl::Status AddNode(const Node& node) {
    const OpDef& op = *node.op;
    if (op.name == "Draw") {
      AddDraw(node);
      return absl::OkStatus();
    }
    onnx::NodeProto& added = *proto_.add_node();
    const std::string_view domain = *model_.domains.insert(ChooseDomain(node)).first;
    added.set_domain(domain);
    added.set_op_type(op.name);
    if (domain.empty()) model_.opset = std::max(model_.opset, OpsetFor(op.name));
    added.set_name(model_.node_names.Take(node.name));
    if (node.is_derivative && !op.aliases_input)
      added.add_metadata_props()->set_key(kDerivativeKey);
    for (const ValueId input : std::span(node.inputs).first(node.NumOwnInputs()))
      added.add_input(input == kNoValue ? "" : names_[input]);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      added.add_output(op.output(i).optional && !used_[node.outputs[i]] ? ""
                                                                        : names_[node.outputs[i]]);
      // ONNX Runtime cannot infer these types.
      if (domain == kPartDomain)
        Declare(*proto_.add_value_info(), names_[node.outputs[i]], node.outputs[i]);
    }
    for (auto* list : {added.mutable_input(), added.mutable_output()}) {
      while (op.control == nullptr && !list->empty() && list->rbegin()->empty()) list->RemoveLast();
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
      COFACTOR_RETURN_IF_ERROR(std::holds_alternative<Subgraph>(value)
                                   ? AddSubgraph(node, attribute)
                                   : WriteAttribute(value, attribute));
    }
    return absl::OkStatus();
  }

  absl::Status AddSubgraph(const Node& node, onnx::AttributeProto& attribute) {
    std::vector<std::string> captured;
    for (auto [i, end] = node.CaptureRange(attribute.name()); i < end; ++i)
      captured.push_back(names_[node.inputs[i]]);
    attribute.set_type(onnx::AttributeProto::GRAPH);
    return GraphWriter(*node.Get<Subgraph>(attribute.name()), model_, *attribute.mutable_g())
        .WriteSubgraph(captured);
  }

  void AddOutput(const GraphOutput& output) {
    Declare(*proto_.add_output(), output.name, output.value);
    if (names_[output.value] == output.name) return;
    onnx::NodeProto& identity = *proto_.add_node();
    identity.set_op_type("Identity");
    identity.add_input(names_[output.value]);
    identity.add_output(output.name);
  }

  const Graph& graph_;
  ModelState& model_;
  onnx::GraphProto& proto_;
  std::vector<bool> used_;
  std::vector<std::string> names_;
};

// With this body, other runtimes can run an operator that only changes gradients.
onnx::FunctionProto IdentityFunction(const std::string& name, int inputs, int64_t opset) {
  onnx::FunctionProto function;
  function.set_domain(kLinalgDomain);
  function.set_name(name);
  function.add_opset_import()->set_version(opset);
  for (int i = 0; i < inputs; ++i) function.add_input(absl::StrCat("X", i));
  function.add_output("Y");
  onnx::NodeProto& body = *function.add_node();
  body.set_op_type("Identity");
  body.add_input("X0");
  body.add_output("Y");
  return function;
}

absl::StatusOr<onnx::ModelProto> ToModel(const Graph& graph, const ExportOptions& options) {
  onnx::ModelProto model;
  ModelState state{options};
  COFACTOR_RETURN_IF_ERROR(GraphWriter(graph, state, *model.mutable_graph()).WriteMain());
  if (!state.not_standard.empty()) {
    return Unsupported("standard ONNX cannot express ",
                       absl::StrJoin(state.not_standard, ", ", absl::PairFormatter(" ")));
  }
  model.set_ir_version(kExportedIrVersion);
  model.set_producer_name("cofactor");
  for (const std::string_view domain : state.domains) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(domain.empty() ? state.opset : 1);
  }
  for (const auto& [name, inputs] : state.identities)
    *model.add_functions() = IdentityFunction(name, inputs, state.opset);
  for (const GraphOutput& output : graph.outputs) {
    if (output.updates.empty()) continue;
    auto& entry = *model.add_metadata_props();
    entry.set_key(absl::StrCat(kStateKey, output.updates));
    entry.set_value(output.name);
  }
  return model;
}

}  // namespace

absl::StatusOr<std::string> SerializeOnnx(const absl::StatusOr<Graph>& graph,
                                          const ExportOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  COFACTOR_ASSIGN_OR_RETURN(Graph expanded, InFileTerms(*graph));
  if (options.for_onnxruntime) {
    COFACTOR_ASSIGN_OR_RETURN(expanded, WithPartsWrapped(expanded));
  }
  COFACTOR_ASSIGN_OR_RETURN(const onnx::ModelProto model, ToModel(expanded, options));
  if (options.strict) COFACTOR_RETURN_IF_ERROR(CheckStandard(model));
  return Serialize(model);
}

absl::Status SaveOnnx(const absl::StatusOr<Graph>& graph, const Path& path,
                      const ExportOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  if (HasExtension(path, ".onnxtxt"))
    return Invalid("cannot write ", path.string(), ": models are written in binary, as .onnx");
  COFACTOR_ASSIGN_OR_RETURN(const std::string bytes, SerializeOnnx(graph, options));
  return ReplaceAtomically(path, [&](const Path& file) { return WriteFile(file, {bytes}); });
}

}  // namespace cofactor
