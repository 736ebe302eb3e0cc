#include "cofactor/ops/control/loop_inputs.h"

namespace cofactor {

LoopInputs::LoopInputs(const Node& node, const Values& inputs) {
  const LoopParts parts(node);
  const Value* next = inputs.data();
  const auto take = [&](size_t count) {
    next += count;
    return Values(next - count, next);
  };
  control = take(parts.first_input);
  carried = take(parts.carried);
  sequences = take(parts.sequences);
  captures = take(parts.body.num_captures);
}

LoopInputs::Values LoopInputs::Joined() const {
  Values all;
  for (const Values* part : {&control, &carried, &sequences, &captures})
    all.insert(all.end(), part->begin(), part->end());
  return all;
}

LoopInputs::Values LoopInputs::Build(const std::function<Values(LoopInputs)>& body) const {
  LoopInputs step = *this;
  if (control.empty()) {
    return Scan(carried, sequences, [&](const Values& current, const Values& items) {
      step.carried = current;
      step.sequences = items;
      return body(step);
    });
  }
  return Loop(control[0], control[1], carried, [&](Value iteration, const Values& current) {
    step.control = {iteration, iteration.builder().Scalar(1, kBool)};
    step.carried = current;
    return body(step);
  });
}

}  // namespace cofactor
