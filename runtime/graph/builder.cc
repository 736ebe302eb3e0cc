#include "cofactor/runtime/graph/builder.h"

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_set.h"
#include "cofactor/runtime/graph/inference.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/graph/rewrite.h"
#include "cofactor/runtime/tensor/limits.h"

namespace cofactor {
namespace {

absl::Status CheckNamesAreDistinct(const Graph& graph) {
  absl::flat_hash_set<std::string_view> names;
  for (const GraphInput& input : graph.inputs) {
    const std::string& name = graph[input.value].name;
    if (!names.insert(name).second) return Invalid("two inputs are named \"", name, "\"");
  }
  names.clear();
  for (const GraphOutput& output : graph.outputs) {
    if (!names.insert(output.name).second) {
      return Invalid("two outputs are named \"", output.name, "\"");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckState(const Graph& graph) {
  absl::flat_hash_set<std::string_view> updated;
  for (const GraphOutput& output : graph.outputs) {
    if (output.updates.empty()) continue;
    const auto refuse = [&](const auto&... why) {
      return Invalid("the output \"", output.name, "\" updates the state \"", output.updates,
                     "\", ", why...);
    };
    const absl::StatusOr<int> position = graph.FindInput(output.updates);
    if (!position.ok() || !graph.inputs[*position].default_value.defined())
      return refuse("which is no input with a default");
    if (!updated.insert(output.updates).second) return refuse("and so does another");
    const TensorType& before = graph[graph.inputs[*position].value].type;
    if (const TensorType& after = graph[output.value].type; !MayBeEqual(before, after))
      return refuse("which is ", ToString(before), " and not ", ToString(after));
  }
  return absl::OkStatus();
}

}  // namespace

const ValueInfo& Value::info() const {
  static const absl::NoDestructor<ValueInfo> unknown;
  return id_ == kNoValue ? *unknown : builder_->graph()[id_];
}

int Value::rank() const {
  const auto& dims = info().type.dims;
  return dims ? static_cast<int>(dims->size()) : -1;
}

Dim Value::dim(int axis) const {
  if (axis < 0) axis += rank();
  return axis >= 0 && axis < rank() ? (*info().type.dims)[axis] : Dim();
}

GraphBuilder::Scope::Scope(GraphBuilder& builder, std::string name, std::string origin,
                           bool is_derivative)
    : builder_(builder),
      outer_(std::exchange(builder.scope_, this)),
      name_(std::move(name)),
      origin_(std::move(origin)),
      is_derivative_(is_derivative) {}

GraphBuilder::Scope::Scope(GraphBuilder& builder, const Node& node)
    : Scope(builder, node.name, node.Operator(), node.is_derivative) {}

GraphBuilder::Scope::~Scope() { builder_.scope_ = outer_; }

Value GraphBuilder::Input(std::string name, DType dtype, Dims dims) {
  return Input(std::move(name), {dtype, std::move(dims)});
}

Value GraphBuilder::Input(std::string name, TensorType type, Tensor default_value) {
  if (const absl::Status valid = CheckType(type); !valid.ok()) {
    return Fail(Annotate(valid, absl::StrCat("input \"", name, "\"")));
  }
  const Value value = NewValue({.name = std::move(name), .type = std::move(type)});
  graph_.inputs.push_back({value.id(), std::move(default_value)});
  return value;
}

Value GraphBuilder::Constant(const absl::StatusOr<Tensor>& value, std::string name) {
  if (!value.ok()) return Fail(value.status());
  if (const absl::Status valid = CheckType(value->type()); !valid.ok()) return Fail(valid);
  const absl::StatusOr<Tensor> host = value->To({});
  if (!host.ok()) return Fail(host.status());
  ValueInfo info = ConstantInfo(*host, std::move(name));
  info.is_weight = !info.name.empty();
  return NewValue(std::move(info));
}

Value GraphBuilder::Scalar(double value, DType dtype) {
  return Constant(Tensor::Scalar(value).As(dtype));
}

Value GraphBuilder::Vector(std::span<const int64_t> values) {
  return Constant(Tensor::Vector(Ints(values.begin(), values.end())));
}

void GraphBuilder::Output(std::string name, Value value, std::string updates) {
  const ValueId id = IdOf(value);
  if (id == kNoValue) {
    Fail(Invalid("the output \"", name, "\" has no value"));
    return;
  }
  graph_.outputs.push_back({std::move(name), id, std::move(updates)});
}

std::vector<Value> GraphBuilder::Apply(std::string_view op, const std::vector<Value>& inputs,
                                       Attributes attributes, bool check) {
  Node node{
      .op = Registry::Default().FindOp(op), .attributes = std::move(attributes), .check = check};
  if (node.op == nullptr) return {Fail(Unsupported("there is no operator \"", op, "\""))};
  for (const Value& input : inputs) node.inputs.push_back(IdOf(input));
  if (scope_ != nullptr) {
    node.name = scope_->name_;
    node.origin = scope_->origin_;
    node.is_derivative = scope_->is_derivative_;
  } else {
    node.name = absl::StrCat("node_", graph_.nodes.size());
  }
  return Add(std::move(node));
}

std::vector<Value> GraphBuilder::Add(Node node) {
  auto outputs = status_.ok() ? Infer(graph_, node) : status_;
  return AddInferred(std::move(node), std::move(outputs));
}

std::vector<Value> GraphBuilder::AddInferred(Node node,
                                             absl::StatusOr<std::vector<ValueInfo>> outputs) {
  if (graph_.values.size() > kMaxValues)
    Fail(Invalid(node.Describe(), ": the graph grows past the limit of ", kMaxValues, " values"));
  if (!status_.ok()) outputs = status_;
  if (!outputs.ok()) return {node.op->outputs.size(), Fail(outputs.status())};
  node.outputs.clear();
  for (ValueInfo& output : *outputs) {
    output.producer = static_cast<int>(graph_.nodes.size());
    node.outputs.push_back(NewValue(std::move(output)).id());
  }
  return (*this)[graph_.nodes.emplace_back(std::move(node)).outputs];
}

GraphBuilder::Traced GraphBuilder::Trace(const std::vector<TensorType>& parameters,
                                         const Body& body) {
  if (nesting_ == kMaxNesting)
    Fail(Invalid("subgraphs are nested more than ", kMaxNesting, " deep"));
  const size_t first_node = graph_.nodes.size();
  const auto first_value = static_cast<ValueId>(graph_.values.size());
  std::vector<ValueId> ids;
  ids.reserve(parameters.size());
  for (const TensorType& type : parameters) ids.push_back(NewValue({.type = type}).id());
  std::vector<GraphOutput> outputs;
  ++nesting_;
  const std::vector<Value> results = body((*this)[ids]);
  --nesting_;
  for (const Value output : results) {
    outputs.push_back({absl::StrCat("result_", outputs.size()), IdOf(output)});
    if (outputs.back().value == kNoValue) Fail(Invalid("a result of a subgraph has no value"));
  }
  if (!status_.ok()) return {};

  std::vector<ValueId> captured;
  absl::StatusOr<Graph> subgraph = ExtractSubgraph(graph_, first_node, ids, outputs, captured);
  if (!subgraph.ok()) return {nullptr, {Fail(subgraph.status())}};
  // The ids stay taken, so that a value that is used after its end is an error.
  graph_.nodes.resize(first_node);
  const absl::flat_hash_set<ValueId> weights(captured.begin(), captured.end());
  for (ValueId id = first_value; id < std::ssize(graph_.values); ++id) {
    if (!weights.contains(id)) graph_.values[id] = {};
  }
  return {std::make_shared<const Graph>(*std::move(subgraph)), (*this)[captured]};
}

absl::Status GraphBuilder::Try(const std::function<void()>& body) {
  COFACTOR_RETURN_IF_ERROR(status_);
  const size_t nodes = graph_.nodes.size();
  const size_t values = graph_.values.size();
  body();
  graph_.nodes.resize(nodes);
  graph_.values.resize(values);
  return std::exchange(status_, absl::OkStatus());
}

std::vector<Value> GraphBuilder::Settle(const std::function<std::vector<Value>(bool&)>& body) {
  const size_t nodes = graph_.nodes.size();
  const size_t values = graph_.values.size();
  const absl::Status before = status_;
  while (true) {
    bool revised = false;
    std::vector<Value> results = body(revised);
    if (!revised) return results;
    graph_.nodes.resize(nodes);
    graph_.values.resize(values);
    status_ = before;
  }
}

void GraphBuilder::Name(Value value, std::string_view name) {
  const ValueId id = IdOf(value);
  if (id != kNoValue && graph_[id].name.empty()) graph_.values[id].name = name;
}

void GraphBuilder::MarkDerivatives(const std::vector<Value>& seeds, size_t first_node) {
  absl::flat_hash_set<ValueId> linear;
  for (const Value seed : seeds) {
    if (seed.id() != kNoValue) linear.insert(seed.id());
  }
  for (Node& node : std::span(graph_.nodes).subspan(first_node)) {
    if (node.op->input(0).shape_only ||
        std::ranges::none_of(node.inputs, [&](ValueId id) { return linear.contains(id); }))
      continue;
    node.is_derivative = node.op->control == nullptr;
    for (const ValueId id : node.outputs) {
      if (kInexactTypes.Has(graph_[id].type.dtype)) linear.insert(id);
    }
  }
}

Value GraphBuilder::Fail(const absl::Status& error) {
  status_.Update(error);
  return {this, kNoValue};
}

std::vector<Value> GraphBuilder::operator[](const std::vector<ValueId>& ids) {
  std::vector<Value> values;
  values.reserve(ids.size());
  for (const ValueId id : ids) values.push_back((*this)[id]);
  return values;
}

absl::StatusOr<Graph> GraphBuilder::Build() const& {
  COFACTOR_RETURN_IF_ERROR(status_);
  return GraphBuilder(graph_).Build();
}

absl::StatusOr<Graph> GraphBuilder::Build() && {
  COFACTOR_RETURN_IF_ERROR(status_);
  COFACTOR_RETURN_IF_ERROR(CheckNamesAreDistinct(graph_));
  COFACTOR_RETURN_IF_ERROR(CheckState(graph_));
  return std::move(graph_);
}

Value GraphBuilder::NewValue(ValueInfo info) {
  graph_.values.push_back(std::move(info));
  return {this, static_cast<ValueId>(graph_.values.size() - 1)};
}

ValueId GraphBuilder::IdOf(Value value) {
  if (value && &value.builder() != this)
    return Fail(Invalid("a value of another GraphBuilder was used")).id();
  if (value.id() != kNoValue && value.dtype() == kNoType)
    return Fail(Invalid("a value of a subgraph was used outside it")).id();
  return value.id();
}

std::vector<Value> ApplyAll(std::string_view op, const std::vector<Value>& inputs,
                            Attributes attributes, bool check) {
  for (const Value& input : inputs) {
    if (input) return input.builder().Apply(op, inputs, std::move(attributes), check);
  }
  // With no builder to tell, the mistake is reported where these empty values are used.
  const OpDef* def = Registry::Default().FindOp(op);
  return std::vector<Value>(def != nullptr ? def->outputs.size() : 1);
}

Value Apply(std::string_view op, const std::vector<Value>& inputs, Attributes attributes) {
  const std::vector<Value> outputs = ApplyAll(op, inputs, std::move(attributes));
  return outputs.empty() ? Value() : outputs.front();
}

}  // namespace cofactor
