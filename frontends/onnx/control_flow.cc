#include "cofactor/frontends/onnx/control_flow.h"

#include "absl/strings/str_join.h"
#include "cofactor/autograd/gradient.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"
#include "cofactor/runtime/graph/simplify.h"

namespace cofactor {
namespace {

using ControlOutputs = absl::StatusOr<std::vector<Value>>;

// A constant if the condition follows from constants and known shapes. Exporters leave such
// branches in, and the one that is not taken need not make sense for those shapes.
Value FoldedCondition(Value condition) {
  const Graph& graph = condition.builder().graph();
  std::vector<ValueId> captured;
  // Only so far back, or many branches would cost the square of their number.
  constexpr int kNodesLookedAt = 1000;
  const int end = condition.info().producer + 1;
  absl::StatusOr<Graph> alone = Extract(graph, std::max(end - kNodesLookedAt, 0), end,
                                        {{"condition", condition.id()}}, captured);
  if (!alone.ok()) return condition;
  for (Node& node : alone->nodes) node.check = false;
  for (ValueId id = 0; id < std::ssize(alone->values); ++id) {
    ValueInfo& value = alone->values[id];
    if (!value.is_weight || !IsDifferentiable(value.type.dtype)) continue;
    value = {.type = value.type};  // training may change it
    alone->inputs.push_back({id});
  }
  alone = Simplify(*alone);
  const Tensor constant = alone.ok() ? (*alone)[alone->outputs[0].value].constant : Tensor();
  return constant.defined() ? condition.builder().Constant(constant) : condition;
}

ControlOutputs TranslateIf(const FileNode& node, const FileSubgraphs& subgraphs) {
  if (node.inputs.size() != 1 || !node.inputs[0]) return Invalid("it needs one input");
  return If(
      FoldedCondition(node.inputs[0]), [&] { return subgraphs.at("then_branch").read({}); },
      [&] { return subgraphs.at("else_branch").read({}); });
}

ControlOutputs TranslateLoop(FileNode node, const FileSubgraph& body) {
  if (std::ranges::none_of(node.inputs, &Value::operator bool)) return Invalid("it has no input");
  node.inputs.resize(std::max<size_t>(node.inputs.size(), 2));
  // Some files declare the two scalars of the body as vectors of one element.
  const auto as_declared = [&](Value scalar, int i) {
    const bool is_vector = i < body.proto->input_size() &&
                           body.proto->input(i).type().tensor_type().shape().dim_size() == 1;
    return is_vector ? Unsqueeze(scalar, {0}) : scalar;
  };
  return Loop(node.inputs[0], node.inputs[1], {node.inputs.begin() + 2, node.inputs.end()},
              [&](Value iteration, std::vector<Value> carried) {
                carried.insert(carried.begin(), {as_declared(iteration, 0),
                                                 as_declared(node.builder.Scalar(1, kBool), 1)});
                std::vector<Value> results = body.read(carried);
                // With a count and no condition, that of the body is ignored.
                if (node.inputs[0] && !node.inputs[1] && !results.empty())
                  results[0] = node.builder.Scalar(1, kBool);
                return results;
              });
}

// How each sequence of a Scan lies: along which axis, and whether backwards.
class SequenceLayouts {
 public:
  static absl::StatusOr<SequenceLayouts> Take(FileNode& node, const std::string& axes,
                                              const std::string& directions, size_t count) {
    SequenceLayouts layouts;
    for (const auto& [name, list] :
         {std::pair(axes, &layouts.axes_), {directions, &layouts.directions_}}) {
      const auto taken = node.attributes.extract(name);
      const Ints* const given = taken ? std::get_if<Ints>(&taken.mapped()) : nullptr;
      if (taken && (given == nullptr || given->size() != count))
        return Invalid("the attribute \"", name, "\" must be a list of ", count, " integers");
      *list = taken ? *given : Ints(count);
    }
    return layouts;
  }

  // To the first axis and forwards, or with `undo` back from there.
  Value Arrange(Value x, size_t i, bool undo) const {
    const auto directed = [&](Value y) {
      return directions_[i] != 0 ? Slice(y, 0, -1, INT64_MIN, -1) : y;
    };
    if (axes_[i] == 0) return directed(x);
    return undo ? MoveAxis(directed(x), 0, axes_[i]) : directed(MoveAxis(x, axes_[i], 0));
  }

 private:
  Ints axes_;
  Ints directions_;
};

ControlOutputs TranslateScan(FileNode& node, const FileSubgraph& body) {
  // Before opset 9 every input has a batch axis first, and the first input has their lengths.
  const bool batched = node.opset < 9;
  if (batched && !node.inputs.empty()) {
    if (node.inputs[0]) return Unsupported("the input sequence_lens is not supported");
    node.inputs.erase(node.inputs.begin());
  }
  const auto taken = node.attributes.extract("num_scan_inputs");
  const int64_t* const count = taken ? std::get_if<int64_t>(&taken.mapped()) : nullptr;
  if (count == nullptr || *count < 1 || *count > std::ssize(node.inputs))
    return Invalid("the attribute \"num_scan_inputs\" must be from 1 to ", node.inputs.size());
  if (!std::ranges::all_of(node.inputs, &Value::operator bool))
    return Invalid("an input is missing");
  const int64_t carried = std::ssize(node.inputs) - *count;
  const int64_t stacked = std::max<int64_t>(body.proto->output_size() - carried, 0);
  COFACTOR_ASSIGN_OR_RETURN(
      const auto in,
      SequenceLayouts::Take(node, "scan_input_axes",
                            batched ? "directions" : "scan_input_directions", *count));
  COFACTOR_ASSIGN_OR_RETURN(
      const auto out,
      SequenceLayouts::Take(node, "scan_output_axes", "scan_output_directions", stacked));

  const auto scan = [&](const std::vector<Value>& inputs) {
    std::vector<Value> sequences(inputs.begin() + carried, inputs.end());
    for (size_t i = 0; i < sequences.size(); ++i) sequences[i] = in.Arrange(sequences[i], i, false);
    std::vector<Value> results =
        Scan({inputs.begin(), inputs.begin() + carried}, sequences,
             [&](std::vector<Value> values, const std::vector<Value>& items) {
               values.insert(values.end(), items.begin(), items.end());
               return body.read(values);
             });
    for (int64_t i = 0; i < stacked; ++i)
      results[carried + i] = out.Arrange(results[carried + i], i, true);
    return results;
  };
  if (!batched) return scan(node.inputs);
  return Scan({}, node.inputs, [&](const std::vector<Value>&, const std::vector<Value>& items) {
    return scan(items);
  });
}

}  // namespace

ControlOutputs TranslateControlFlow(FileNode node, const FileSubgraphs& subgraphs) {
  const std::vector<std::string> needed =
      node.op == "If" ? std::vector<std::string>{"else_branch", "then_branch"}
                      : std::vector<std::string>{"body"};
  if (!std::ranges::equal(subgraphs, needed, {}, &FileSubgraphs::value_type::first))
    return Invalid("its subgraphs must be ", absl::StrJoin(needed, " and "));
  if (node.op == "Vmap") return Vmap(node.inputs, subgraphs.at("body").read);
  ControlOutputs outputs = node.op == "If"
                               ? TranslateIf(node, subgraphs)
                               : (node.op == "Loop" ? TranslateLoop(node, subgraphs.at("body"))
                                                    : TranslateScan(node, subgraphs.at("body")));
  if (outputs.ok() && !node.attributes.empty())
    return Unsupported("the attribute \"", node.attributes.begin()->first, "\" is not supported");
  return outputs;
}

}  // namespace cofactor
