#include "cofactor/frontends/onnx/import.h"

#include <ranges>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "cofactor/frontends/onnx/control_flow.h"
#include "cofactor/frontends/onnx/prepare.h"
#include "cofactor/frontends/onnx/translate.h"

namespace cofactor {
namespace {

constexpr int64_t kNewestIrVersion = 14;

class Importer {
 public:
  Importer(const onnx::ModelProto& model, const std::optional<Path>& file)
      : model_(model), file_(file) {}

  absl::StatusOr<Graph> Run(const WarningHandler& on_warning) {
    const onnx::GraphProto& graph = model_.graph();
    if (model_.ir_version() > kNewestIrVersion) {
      Warn(on_warning, absl::StrCat("the model has IR version ", model_.ir_version(),
                                    ", and is read as ", kNewestIrVersion, ", the newest known"));
    }
    COFACTOR_RETURN_IF_ERROR(ReadState());
    COFACTOR_RETURN_IF_ERROR(ReadInputsAndWeights());
    COFACTOR_RETURN_IF_ERROR(ReadNodes(graph));
    for (const onnx::ValueInfoProto& output : graph.output()) {
      COFACTOR_RETURN_IF_ERROR(Annotate(ReadOutput(output), "output \"" + output.name() + "\""));
    }
    COFACTOR_ASSIGN_OR_RETURN(Graph result, std::move(builder_).Build());
    result.name = graph.name();
    return result;
  }

 private:
  absl::StatusOr<NamedTensors> ReadWeights(const onnx::GraphProto& graph) const {
    NamedTensors weights;
    const auto add = [&](const std::string& name, const auto& weight) {
      if (weights.contains(name)) return Invalid("two weights are named \"", name, "\"");
      COFACTOR_ASSIGN_OR_RETURN(weights[name],
                                Annotate(FromProto(weight, file_), "weight \"" + name + "\""));
      return absl::OkStatus();
    };
    for (const auto& dense : graph.initializer())
      COFACTOR_RETURN_IF_ERROR(add(dense.name(), dense));
    for (const auto& sparse : graph.sparse_initializer())
      COFACTOR_RETURN_IF_ERROR(add(sparse.values().name(), sparse));
    return weights;
  }

  absl::Status ReadState() {
    for (const auto& entry : model_.metadata_props()) {
      std::string_view input = entry.key();
      if (!absl::ConsumePrefix(&input, kStateKey)) continue;
      if (std::ranges::count(model_.graph().output(), entry.value(), &onnx::ValueInfoProto::name) ==
              0 ||
          !updated_inputs_.emplace(entry.value(), input).second) {
        return Invalid("the state \"", input, "\" is to come from \"", entry.value(),
                       "\", which is no output of its own");
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadNodes(const onnx::GraphProto& graph) {
    COFACTOR_ASSIGN_OR_RETURN(const auto nodes, SortNodes(graph));
    for (const onnx::NodeProto* node : nodes) {
      const absl::Status status = ReadNode(*node);
      COFACTOR_RETURN_IF_ERROR(builder_.status());
      COFACTOR_RETURN_IF_ERROR(
          Annotate(status, absl::StrCat(node->op_type(), " \"", LabelOf(*node), "\"")));
    }
    return absl::OkStatus();
  }

  // Adds the nodes of a subgraph, in a scope of its own, and returns its outputs.
  absl::StatusOr<std::vector<Value>> ReadSubgraph(const onnx::GraphProto& graph,
                                                  const std::vector<Value>& inputs) {
    COFACTOR_RETURN_IF_ERROR(builder_.status());
    COFACTOR_ASSIGN_OR_RETURN(NamedTensors weights, ReadWeights(graph));
    // Up to IR version 3, the weights were listed among the inputs too.
    std::vector<std::string> names;
    for (const onnx::ValueInfoProto& input : graph.input()) {
      if (!weights.contains(input.name())) names.push_back(input.name());
    }
    if (names.size() != inputs.size())
      return Invalid("it has ", names.size(), " inputs, but is given ", inputs.size());
    scopes_.emplace_back();
    const absl::Cleanup leave = [&] { scopes_.pop_back(); };
    for (size_t i = 0; i < names.size(); ++i) COFACTOR_RETURN_IF_ERROR(Bind(names[i], inputs[i]));
    for (const auto& [name, tensor] : weights)
      COFACTOR_RETURN_IF_ERROR(Bind(name, builder_.Constant(tensor, name)));
    COFACTOR_RETURN_IF_ERROR(ReadNodes(graph));
    std::vector<Value> outputs;
    for (const onnx::ValueInfoProto& output : graph.output()) {
      COFACTOR_ASSIGN_OR_RETURN(outputs.emplace_back(), Lookup(output.name()));
    }
    return outputs;
  }

  FileSubgraph SubgraphOf(const onnx::NodeProto& node, const onnx::AttributeProto& attribute) {
    return {&attribute.g(), [&](const std::vector<Value>& inputs) {
              const auto outputs = Annotate(
                  ReadSubgraph(attribute.g(), inputs),
                  absl::StrCat(node.op_type(), " \"", LabelOf(node), "\": ", attribute.name()));
              return outputs.ok() ? *outputs
                                  : std::vector<Value>(attribute.g().output_size(),
                                                       builder_.Fail(outputs.status()));
            }};
  }

  absl::Status ReadInputsAndWeights() {
    const onnx::GraphProto& graph = model_.graph();
    COFACTOR_ASSIGN_OR_RETURN(NamedTensors weights, ReadWeights(graph));
    for (const onnx::ValueInfoProto& input : graph.input()) {
      COFACTOR_ASSIGN_OR_RETURN(const TensorType type, Annotate(FromProto(input.type()),
                                                                "input \"" + input.name() + "\""));
      const auto weight = weights.extract(input.name());
      COFACTOR_RETURN_IF_ERROR(Bind(
          input.name(), builder_.Input(input.name(), type, weight ? weight.mapped() : Tensor())));
    }
    for (const auto& [name, tensor] : weights)
      COFACTOR_RETURN_IF_ERROR(Bind(name, builder_.Constant(tensor, name)));
    return builder_.status();
  }

  absl::Status Bind(const std::string& name, Value value) {
    if (!scopes_.back().emplace(name, value).second)
      return Invalid("the value \"", name, "\" is defined twice");
    builder_.Name(value, name);
    return absl::OkStatus();
  }

  absl::StatusOr<Value> Lookup(const std::string& name) const {
    for (const auto& scope : scopes_ | std::views::reverse) {
      if (const auto found = scope.find(name); found != scope.end()) return found->second;
    }
    return Invalid("nothing defines the value \"", name, "\"");
  }

  absl::StatusOr<Attribute> ReadAttribute(const onnx::AttributeProto& proto) const {
    switch (proto.type()) {
      case onnx::AttributeProto::INT: return proto.i();
      case onnx::AttributeProto::FLOAT: return double{proto.f()};
      case onnx::AttributeProto::STRING: return proto.s();
      case onnx::AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::TENSOR: return FromProto(proto.t(), file_);
      case onnx::AttributeProto::SPARSE_TENSOR: return FromProto(proto.sparse_tensor(), file_);
      default:
        return Unsupported("its type ", onnx::AttributeProto::AttributeType_Name(proto.type()),
                           " is not supported");
    }
  }

  absl::Status ReadNode(const onnx::NodeProto& proto) {
    const std::string_view domain = ShortDomain(proto.domain());
    const int64_t opset = VersionOf(model_.opset_import(), domain);
    // The operators of other domains have one version so far, so a file may omit theirs.
    if (domain.empty() && opset == 0)
      return Invalid("the model imports no standard opset: it may be cut off");
    FileNode node{builder_,
                  proto.op_type(),
                  opset,
                  {},
                  {},
                  {proto.output().begin(), proto.output().end()},
                  LabelOf(proto)};
    for (const std::string& input : proto.input()) {
      COFACTOR_ASSIGN_OR_RETURN(node.inputs.emplace_back(),
                                input.empty() ? Value() : Lookup(input));
    }
    const bool has_subgraphs = IsControlFlow(domain, proto.op_type());
    FileSubgraphs subgraphs;
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (attribute.name() == kOpsetAttribute) {
        node.opset = attribute.i();
        continue;
      }
      if (has_subgraphs && attribute.type() == onnx::AttributeProto::GRAPH) {
        subgraphs[attribute.name()] = SubgraphOf(proto, attribute);
        continue;
      }
      COFACTOR_ASSIGN_OR_RETURN(
          node.attributes[attribute.name()],
          Annotate(ReadAttribute(attribute), "attribute \"" + attribute.name() + "\""));
    }
    const bool is_derivative = std::ranges::any_of(
        proto.metadata_props(), [](const auto& entry) { return entry.key() == kDerivativeKey; });
    const GraphBuilder::Scope scope(builder_, LabelOf(proto), proto.op_type(), is_derivative);
    COFACTOR_ASSIGN_OR_RETURN(const std::vector<Value> outputs,
                              has_subgraphs
                                  ? TranslateControlFlow(std::move(node), subgraphs)
                                  : FindTranslator(domain, proto.op_type())(std::move(node)));
    if (proto.output_size() > std::ssize(outputs))
      return Invalid("it names ", proto.output_size(), " outputs, but has ", outputs.size());
    for (int i = 0; i < proto.output_size(); ++i) {
      if (!proto.output(i).empty()) COFACTOR_RETURN_IF_ERROR(Bind(proto.output(i), outputs[i]));
    }
    return absl::OkStatus();
  }

  // A declared shape is ignored, since tools leave stale ones behind; ours is inferred.
  absl::Status ReadOutput(const onnx::ValueInfoProto& output) {
    COFACTOR_ASSIGN_OR_RETURN(const Value value, Lookup(output.name()));
    if (output.type().tensor_type().elem_type() != onnx::TensorProto::UNDEFINED) {
      COFACTOR_ASSIGN_OR_RETURN(const TensorType declared, FromProto(output.type()));
      if (declared.dtype != value.dtype())
        return Invalid("it is declared as ", NameOf(declared.dtype), ", but is ",
                       NameOf(value.dtype()));
    }
    builder_.Output(output.name(), value, updated_inputs_[output.name()]);
    return absl::OkStatus();
  }

  const onnx::ModelProto& model_;
  const std::optional<Path>& file_;
  GraphBuilder builder_;
  absl::flat_hash_map<std::string, std::string> updated_inputs_;    // by the output of a state
  std::vector<absl::flat_hash_map<std::string, Value>> scopes_{1};  // the innermost last
};

}  // namespace

absl::StatusOr<Graph> ImportModel(const onnx::ModelProto& model, const std::optional<Path>& file,
                                  const WarningHandler& on_warning) {
  return Importer(model, file).Run(on_warning);
}

}  // namespace cofactor
