#include "cofactor/ops/control/control.h"
#include "cofactor/ops/control/loop_parts.h"

namespace cofactor {
namespace {

using ValueList = std::vector<Value>;

// The truth of a constant of one element, seen through any Identity.
std::optional<bool> KnownTruth(Value condition) {
  const Graph& graph = condition.builder().graph();
  const ValueInfo* info = &condition.info();
  while (info->producer >= 0 && graph.nodes[info->producer].op->name == "Identity")
    info = &graph[graph.nodes[info->producer].inputs[0]];
  const std::span<const bool> elements = info->constant.values<const bool>();
  return elements.size() == 1 ? std::optional(elements[0]) : std::nullopt;
}

// A node that may fail the run is kept alive with the node around it.
ValueList AddControlNode(GraphBuilder& builder, std::string_view op, ValueList inputs,
                         Attributes attributes,
                         const std::map<std::string, GraphBuilder::Traced>& subgraphs,
                         size_t num_outputs) {
  bool check = false;
  for (const auto& [name, traced] : subgraphs) {
    if (traced.graph == nullptr) continue;
    attributes[name] = traced.graph;
    inputs.insert(inputs.end(), traced.captures.begin(), traced.captures.end());
    check = check || std::ranges::any_of(traced.graph->nodes, &Node::check);
  }
  ValueList outputs = builder.Apply(op, inputs, std::move(attributes), check);
  outputs.resize(num_outputs, builder.Fail(absl::OkStatus()));
  return outputs;
}

// Traces a body until the types of its carried values hold from one iteration to the next. A rank
// that cannot be worked out is taken to stay, and the run checks that.
GraphBuilder::Traced TraceLoop(GraphBuilder& builder, std::vector<TensorType> parameters,
                               size_t first_input, size_t first_result, size_t carried,
                               const GraphBuilder::Body& body) {
  while (true) {
    bool settled = true;
    const std::vector<TensorType> assumed = parameters;
    GraphBuilder::Traced traced = builder.Trace(assumed, [&](const ValueList& values) {
      ValueList results = body(values);
      for (size_t i = 0; i < carried && first_result + i < results.size(); ++i) {
        TensorType& type = parameters[first_input + i];
        TensorType next = results[first_result + i].info().type;
        if (type.dims && !next.dims) next.dims = Dims(type.dims->size());
        next = EitherOf(type, next);
        settled = settled && ToString(next) == ToString(type);
        type = next;
      }
      return results;
    });
    if (settled || traced.graph == nullptr) return traced;
  }
}

std::vector<TensorType> TypesOf(const ValueList& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(value.info().type);
  return types;
}

ValueList Joined(ValueList a, const ValueList& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

GraphBuilder* BuilderOf(const ValueList& values) {
  const auto found = std::ranges::find_if(values, &Value::operator bool);
  return found == values.end() ? nullptr : &found->builder();
}

}  // namespace

ValueList If(Value condition, const Branch& then_branch, const Branch& else_branch) {
  if (!condition) return ValueList(then_branch().size());
  if (const std::optional<bool> known = KnownTruth(condition))
    return *known ? then_branch() : else_branch();
  size_t num_outputs = 0;
  const auto trace = [&](const Branch& branch) {
    return condition.builder().Trace({}, [&](const ValueList&) {
      ValueList results = branch();
      num_outputs = results.size();
      return results;
    });
  };
  const std::map<std::string, GraphBuilder::Traced> branches = {
      {"then_branch", trace(then_branch)}, {"else_branch", trace(else_branch)}};
  return AddControlNode(condition.builder(), "If", {condition}, {}, branches, num_outputs);
}

ValueList Loop(Value count, Value condition, const ValueList& initial, const LoopBody& body) {
  ValueList inputs = Joined({count, condition}, initial);
  GraphBuilder* const builder = BuilderOf(inputs);
  if (builder == nullptr) return initial;
  std::vector<TensorType> parameters = TypesOf(inputs);
  parameters[0] = {kInt64, Dims()};
  parameters[1] = {kBool, Dims()};
  size_t num_outputs = initial.size();
  const GraphBuilder::Traced traced =
      TraceLoop(*builder, parameters, 2, 1, initial.size(), [&](const ValueList& values) {
        ValueList results = body(values[0], {values.begin() + 2, values.end()});
        num_outputs = std::max(results.size(), initial.size() + 1) - 1;
        // A condition that always holds is a constant, so that the run need not wait for it.
        if (!results.empty() && results[0] && KnownTruth(results[0]) == true)
          results[0] = builder->Scalar(1, kBool);
        return results;
      });
  // In a file, a loop with a count and no condition would ignore that of its body.
  if (!condition || KnownTruth(condition) == true)
    inputs[1] = traced.graph && NeverBreaks(*traced.graph) ? Value() : builder->Scalar(1, kBool);
  return AddControlNode(*builder, "Loop", inputs, {}, {{"body", traced}}, num_outputs);
}

ValueList For(Value count, const ValueList& initial, const LoopBody& body) {
  if (!count) return ValueList(initial.size());
  return Loop(count, {}, initial, [&](Value iteration, const ValueList& carried) {
    return Joined({count.builder().Scalar(1, kBool)}, body(iteration, carried));
  });
}

ValueList Scan(const ValueList& initial, const ValueList& sequences, const ScanBody& body) {
  const ValueList inputs = Joined(initial, sequences);
  GraphBuilder* const builder = BuilderOf(inputs);
  if (builder == nullptr) return initial;
  std::vector<TensorType> parameters = TypesOf(initial);
  for (const Value sequence : sequences) parameters.push_back(ItemType(sequence.info().type));
  size_t num_outputs = 0;
  const GraphBuilder::Traced traced =
      TraceLoop(*builder, parameters, 0, 0, initial.size(), [&](const ValueList& values) {
        const auto items = values.begin() + std::ssize(initial);
        ValueList results = body({values.begin(), items}, {items, values.end()});
        num_outputs = std::max(results.size(), initial.size());
        return results;
      });
  return AddControlNode(*builder, "Scan", inputs, {{"num_scan_inputs", std::ssize(sequences)}},
                        {{"body", traced}}, num_outputs);
}

}  // namespace cofactor
