// The gradient of a subgraph runs it again, and then goes back through it. A loop first runs once
// more to record its carried values, which must then keep their shapes.
#include "cofactor/autograd/passes.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/control/loop_inputs.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

using Positions = std::vector<size_t>;

// The positions in [begin, end) that `wanted` accepts.
Positions Among(size_t begin, size_t end, absl::FunctionRef<bool(size_t)> wanted) {
  Positions positions;
  for (size_t i = begin; i < end; ++i) {
    if (wanted(i)) positions.push_back(i);
  }
  return positions;
}

Gradients Part(const Gradients& values, size_t begin, size_t end) {
  return {values.data() + begin, values.data() + end};
}

Value Reversed(Value sequence) { return Slice(sequence, 0, -1, INT64_MIN, -1); }

// The gradients of a subgraph by the inputs at `wrt`, with an empty Value for the others. A
// cotangent may be empty too.
Gradients ThroughSubgraph(GraphBuilder& builder, const Graph& graph, Gradients inputs,
                          const Gradients& cotangents, const Positions& wrt) {
  // A value of its own for each, since one may be captured twice, or depend on another.
  Gradients variables;
  for (const size_t i : wrt) variables.push_back(inputs[i] = Identity(inputs[i]));
  const Gradients outputs = Inline(builder, graph, inputs);
  Gradients used_outputs;
  Gradients used_cotangents;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!cotangents[i]) continue;
    used_outputs.push_back(outputs[i]);
    used_cotangents.push_back(cotangents[i]);
  }
  const Gradients found = Vjp(used_outputs, used_cotangents, variables);
  Gradients gradients(inputs.size());
  for (size_t i = 0; i < wrt.size(); ++i)
    gradients[wrt[i]] = Reshape(found[i], ShapeOf(variables[i]));
  return gradients;
}

Gradients IfRule(const RuleContext& c) {
  const Positions needed = Among(0, c.inputs.size(), [&](size_t i) { return c.needs[i]; });
  const auto branch = [&](std::string_view name) -> Branch {
    return [&, name] {
      const auto [begin, end] = c.node.CaptureRange(name);
      const Positions wrt = Among(0, end - begin, [&](size_t i) { return c.needs[begin + i]; });
      const Gradients own = ThroughSubgraph(c.builder, *c.node.Get<Subgraph>(name),
                                            Part(c.inputs, begin, end), c.cotangents, wrt);
      Gradients all;
      for (const size_t i : needed)
        all.push_back(i >= begin && i < end ? own[i - begin] : ZerosLike(c.inputs[i]));
      return all;
    };
  };
  const Gradients found = If(c.inputs[0], branch("then_branch"), branch("else_branch"));
  Gradients gradients(c.inputs.size());
  for (size_t i = 0; i < needed.size(); ++i) gradients[needed[i]] = found[i];
  return gradients;
}

// A Scan from the last iteration to the first. It carries the gradients of the carried values and
// the sums of those of the captures, and stacks those of the sequences. The node and its body have
// their inputs at the same positions.
class LoopGradient {
 public:
  explicit LoopGradient(const RuleContext& c)
      : c_(c),
        parts_(c.node),
        first_sequence_(parts_.first_input + parts_.carried),
        first_capture_(first_sequence_ + parts_.sequences),
        carried_(Among(parts_.first_input, first_sequence_,
                       [&](size_t i) { return IsDifferentiable(c.inputs[i].dtype()); })),
        sequences_(Among(first_sequence_, first_capture_, [&](size_t i) { return c.needs[i]; })),
        captures_(Among(first_capture_, c.inputs.size(), [&](size_t i) { return c.needs[i]; })),
        stacks_(Among(parts_.carried, c.outputs.size(),
                      [&](size_t i) { return static_cast<bool>(c.cotangents[i]); })) {}

  Gradients Build() const {
    Gradients initial;
    for (const size_t i : carried_) {
      const size_t output = i - parts_.first_input;
      initial.push_back(c_.cotangents[output] ? c_.cotangents[output]
                                              : ZerosLike(c_.outputs[output]));
    }
    for (const size_t i : captures_) initial.push_back(ZerosLike(c_.inputs[i]));
    Gradients sequences = Record();
    for (const size_t output : stacks_) sequences.push_back(c_.cotangents[output]);
    for (Value& sequence : sequences) sequence = Reversed(sequence);

    const Gradients found =
        Scan(initial, sequences, std::bind_front(&LoopGradient::StepBack, this));
    Gradients gradients(c_.inputs.size());
    auto next = found.begin();
    for (const size_t i : carried_) gradients[i] = *next++;
    for (const size_t i : captures_) gradients[i] = *next++;
    for (const size_t i : sequences_)
      gradients[i] = Reshape(Reversed(*next++), ShapeOf(c_.inputs[i]));
    return gradients;
  }

 private:
  Gradients WithCaptures(Gradients parameters) const {
    parameters.insert(parameters.end(), c_.inputs.data() + first_capture_,
                      c_.inputs.data() + c_.inputs.size());
    return parameters;
  }

  // A sequence for each parameter of the body.
  Gradients Record() const {
    LoopInputs inputs(c_.node, c_.inputs);
    if (first_sequence_ == 0) return inputs.sequences;
    // With its iterations counted first, the sizes of the record are known before it is made.
    if (!parts_.is_scan && !NeverBreaks(parts_.body))
      inputs.control = {CountByRunning(inputs, parts_), {}};
    Gradients results = inputs.Build([&](const LoopInputs& step) {
      const Gradients parameters = step.Joined();
      Gradients next = Inline(c_.builder, parts_.body, parameters);
      next.resize(parts_.first_result + parts_.carried);
      if (!parts_.is_scan) next[0] = c_.builder.Scalar(1, kBool);
      next.insert(next.end(), parameters.data(), parameters.data() + first_sequence_);
      return next;
    });
    results = Part(results, parts_.carried, results.size());
    results.insert(results.end(), inputs.sequences.begin(), inputs.sequences.end());
    return results;
  }

  Gradients StepBack(const Gradients& carried, const Gradients& items) const {
    Gradients cotangents(parts_.body.outputs.size());
    for (size_t i = 0; i < carried_.size(); ++i)
      cotangents[carried_[i] - parts_.first_input + parts_.first_result] = carried[i];
    for (size_t i = 0; i < stacks_.size(); ++i)
      cotangents[parts_.first_result + stacks_[i]] = items[first_capture_ + i];
    Positions wrt = carried_;
    for (const Positions* others : {&sequences_, &captures_})
      wrt.insert(wrt.end(), others->begin(), others->end());
    const Gradients found = ThroughSubgraph(
        c_.builder, parts_.body, WithCaptures(Part(items, 0, first_capture_)), cotangents, wrt);
    Gradients results;
    for (const size_t i : carried_) results.push_back(found[i]);
    for (const size_t i : captures_) results.push_back(carried[results.size()] + found[i]);
    for (const size_t i : sequences_) results.push_back(found[i]);
    return results;
  }

  const RuleContext& c_;
  const LoopParts parts_;
  const size_t first_sequence_;
  const size_t first_capture_;
  // The inputs of each kind that get a gradient, and the stacked outputs that have one.
  const Positions carried_;
  const Positions sequences_;
  const Positions captures_;
  const Positions stacks_;
};

}  // namespace

std::string_view WhyNotRepeatable(const Node& control) {
  if (!control.Contains({"Draw"})) return "";
  return "it draws random numbers, which a derivative inside the graph would draw anew; "
         "differentiate the whole model, or draw them before";
}

void AddControlRules(RuleTable& rules) {
  rules["If"] = rules["Loop"] = rules["Scan"] = [](const RuleContext& c) {
    if (const std::string_view why = WhyNotRepeatable(c.node); !why.empty()) return c.Refuse(why);
    return c.node.op->name == "If" ? IfRule(c) : LoopGradient(c).Build();
  };
}

}  // namespace cofactor
