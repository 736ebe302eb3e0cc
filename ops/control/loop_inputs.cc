#include "cofactor/ops/control/loop_inputs.h"

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/runtime/graph/rewrite.h"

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

Value CountByRunning(LoopInputs inputs, const LoopParts& parts) {
  const std::vector<Value> all = inputs.Joined();
  GraphBuilder& builder = std::ranges::find_if(all, &Value::operator bool)->builder();
  inputs.carried.push_back(builder.Scalar(0, kInt64));
  const auto count = [&](LoopInputs step) {
    step.carried.pop_back();
    std::vector<Value> next = Inline(builder, parts.body, step.Joined());
    next.resize(1 + parts.carried);
    next.push_back(step.control[0] + 1);
    return next;
  };
  return inputs.Build(count).back();
}

}  // namespace cofactor
