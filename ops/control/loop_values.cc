#include "cofactor/ops/control/loop_values.h"

#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

bool HasOneElement(const ValueInfo& value) {
  const std::optional<Shape> shape = value.type.shape();
  return shape && Product(*shape) == 1;
}

}  // namespace

LoopValues::LoopValues(GraphBuilder& builder, const Node& loop)
    : builder_(builder),
      parts_(loop),
      body_(parts_.body),
      inputs_(loop, builder[loop.inputs]),
      varies_(body_.values.size()) {
  for (size_t i = 0; i < body_.inputs.size(); ++i) {
    const ValueId id = body_.inputs[i].value;
    varies_[id] = i < loop.NumOwnInputs();
    if (!varies_[id]) built_[id] = builder[loop.inputs[i]];
  }
  FindCarriedCounters();
  for (const Node& node : body_.nodes) {
    if (CanRunAhead(node)) continue;
    if (const Value sizes = SizesKnownAhead(node)) {
      built_[node.outputs[0]] = sizes;
      continue;
    }
    for (const ValueId output : node.outputs) varies_[output] = true;
    if (const std::optional<int64_t> step = StepOfResult(node)) steps_[node.outputs[0]] = *step;
  }
}

void LoopValues::FindCarriedCounters() {
  if (!parts_.is_scan) {
    steps_[body_.inputs[0].value] = 1;
    starts_[body_.inputs[0].value] = builder_.Scalar(0, kInt64);
  }
  for (size_t i = 0; i < parts_.carried; ++i) {
    const ValueId counter = body_.inputs[parts_.first_input + i].value;
    const ValueId next = BehindAliases(body_, body_.outputs[parts_.first_result + i].value);
    const Node* const up = MadeBy(body_, next, "Add");
    const Node* const node = up != nullptr ? up : MadeBy(body_, next, "Sub");
    if (node == nullptr || !HasOneElement(body_[counter]) ||
        BehindAliases(body_, node->inputs[0]) != counter || !KnownInteger(node->inputs[1]))
      continue;
    steps_[counter] = *KnownInteger(node->inputs[1]) * (up != nullptr ? 1 : -1);
    starts_[counter] = inputs_.carried[i];
  }
}

// The loop may have no iterations, so the node must not be able to fail for its data. Picking from
// a tensor may also fail because it is empty.
bool LoopValues::CanRunAhead(const Node& node) const {
  if (node.check || node.op->control != nullptr || node.op->name == "Draw") return false;
  bool picks = node.op->name == "Squeeze" || node.op->name == "Reshape" || node.op->name == "TopK";
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId input = node.inputs[i];
    if (input == kNoValue) continue;
    const bool is_index = node.op->input(i).types.Has(kInt64) && !node.op->input(i).by_value;
    if (varies_[input] || (is_index && !body_[input].constant.defined())) return false;
    picks = picks || is_index;
  }
  return !picks || body_[node.inputs[0]].type.shape().has_value();
}

// The result of a Shape node, if each of its sizes is a number or that of an input of the loop.
Value LoopValues::SizesKnownAhead(const Node& node) const {
  if (node.op->name != "Shape") return {};
  const std::optional<Dims>& wanted = body_[node.outputs[0]].elements;
  if (!wanted || wanted->empty()) return {};
  const auto size_of = [&](const Dim& dim) -> Value {
    if (dim.size) return builder_.Vector({*dim.size});
    for (const Value input : inputs_.Joined()) {
      for (int axis = 0; input && input.info().type.dims && axis < input.rank(); ++axis) {
        if (input.dim(axis).SameAs(dim)) return ShapeOf(input, axis, axis + 1);
      }
    }
    return {};
  };
  std::vector<Value> sizes;
  for (const Dim& dim : *wanted) {
    if (!sizes.emplace_back(size_of(dim))) return {};
  }
  return Concat(sizes, 0);
}

// Small enough for sums and products of steps.
std::optional<int64_t> LoopValues::KnownInteger(ValueId id) const {
  const std::span<const int64_t> known = body_[id].constant.values<const int64_t>();
  if (known.size() != 1 || known[0] < -INT16_MAX || known[0] > INT16_MAX) return {};
  return known[0];
}

std::optional<int64_t> LoopValues::StepOfResult(const Node& node) const {
  if (node.outputs.size() != 1 || node.check || !HasOneElement(body_[node.outputs[0]])) return {};
  const std::string& op = node.op->name;
  const ValueId a = node.inputs[0];
  if (BehindAliases(body_, node.outputs[0]) != node.outputs[0])
    return steps_.contains(a) ? std::optional(steps_.at(a)) : std::nullopt;
  for (const ValueId input : node.inputs) {
    if (input == kNoValue || (varies_[input] && !steps_.contains(input))) return {};
  }
  if (op == "Less" || op == "Greater") return 0;
  if (body_[node.outputs[0]].type.dtype != kInt64) return {};
  const ValueId b = node.inputs.back();
  if (op == "Where" && StepOf(node.inputs[1]) == StepOf(b)) return StepOf(b);
  if (std::ranges::any_of(node.inputs,
                          [&](ValueId id) { return varies_[id] && StepOf(id) == 0; }) ||
      std::max(std::abs(StepOf(a)), std::abs(StepOf(b))) > INT32_MAX)
    return {};
  if (op == "Add") return StepOf(a) + StepOf(b);
  if (op == "Sub") return StepOf(a) - StepOf(b);
  if (op == "Neg") return -StepOf(a);
  if (op == "Mul" && KnownInteger(a)) return *KnownInteger(a) * StepOf(b);
  if (op == "Mul" && KnownInteger(b)) return *KnownInteger(b) * StepOf(a);
  return {};
}

Value LoopValues::Invariant(ValueId id) {
  if (body_[id].constant.defined() && !built_.contains(id))
    built_[id] = CopyOfConstant(builder_, body_[id]);
  if (built_.contains(id)) return built_[id];
  // In the order of the body, since a chain of invariants may be too long for recursion.
  for (const Node& node : std::span(body_.nodes).first(body_[id].producer + 1)) {
    if (node.outputs.empty() || varies_[node.outputs[0]] || built_.contains(node.outputs[0]))
      continue;
    Node copy = node;
    for (ValueId& input : copy.inputs) input = input == kNoValue ? input : Invariant(input).id();
    const std::vector<Value> outputs = builder_.Add(std::move(copy));
    for (size_t i = 0; i < node.outputs.size(); ++i) built_[node.outputs[i]] = outputs[i];
  }
  return built_[id];
}

Value LoopValues::AllOf(ValueId counter, Value iterations) {
  if (!varies_[counter]) return Reshape(Invariant(counter), Shape());
  if (built_.contains(counter)) return built_[counter];
  if (starts_.contains(counter)) {
    return built_[counter] = Reshape(starts_[counter], Shape()) +
                             iterations * static_cast<double>(StepOf(counter));
  }
  Node node = body_.nodes[body_[counter].producer];
  if (node.op->aliases_input) return AllOf(node.inputs[0], iterations);
  for (ValueId& input : node.inputs) input = AllOf(input, iterations).id();
  return built_[counter] = builder_.Add(std::move(node))[0];
}

// The body ends with `counter + step < limit`, or with `>` if it counts down.
Value LoopValues::CountToLimit() {
  const ValueId condition = BehindAliases(body_, body_.outputs[0].value);
  const Node* const less = MadeBy(body_, condition, "Less");
  const Node* const test = less != nullptr ? less : MadeBy(body_, condition, "Greater");
  for (size_t i = 0; test != nullptr && i < parts_.carried; ++i) {
    const int64_t step = StepOf(body_.inputs[2 + i].value);
    const size_t side = (step > 0) == (less != nullptr) ? 0 : 1;
    const ValueId next = BehindAliases(body_, body_.outputs[1 + i].value);
    if (step == 0 || BehindAliases(body_, test->inputs[side]) != next ||
        varies_[test->inputs[1 - side]])
      continue;
    const Value start = Reshape(inputs_.carried[i], Shape());
    const Value limit = Reshape(Invariant(test->inputs[1 - side]), Shape());
    const Value gap = Minimum(Maximum(limit, start - 0x1p61), start + 0x1p61) - start;
    return Maximum((gap - (step > 0 ? 1 : -1)) / static_cast<double>(step) + 1, 1);
  }
  return {};
}

Value LoopValues::Count() {
  if (parts_.is_scan) return ShapeOf(inputs_.sequences[0], 0, 1);
  Value count = inputs_.control[0] ? Reshape(inputs_.control[0], Shape()) : Value();
  if (!NeverBreaks(body_)) {
    const Value to_limit = CountToLimit();
    count = count && to_limit ? Minimum(count, to_limit) : to_limit;
  }
  return count && inputs_.control[1] ? Where(Reshape(inputs_.control[1], Shape()), count, 0)
                                     : count;
}

}  // namespace cofactor
