// For transforms that build a Loop or a Scan again, with other values and another body.
#pragma once

#include "cofactor/ops/control/control.h"
#include "cofactor/ops/control/loop_parts.h"

namespace cofactor {

// The inputs of the node by their kind, or those of its body in one iteration.
struct LoopInputs {
  using Values = std::vector<Value>;

  LoopInputs(const Node& node, const Values& inputs);

  Values Joined() const;

  // A node of the same kind on these inputs. `body` returns what the node's body would.
  Values Build(const std::function<Values(LoopInputs step)>& body) const;

  Values control;  // of a Loop: the count and the condition; in a step, the iteration and true
  Values carried;
  Values sequences;  // in a step, their items
  Values captures;
};

// The number of iterations of a Loop, from one more run of it.
Value CountByRunning(LoopInputs inputs, const LoopParts& parts);

// The inputs of an If that one of its branches reads.
template <class T>
std::vector<T> CapturesOf(const Node& node, std::string_view branch, const std::vector<T>& inputs) {
  const auto [begin, end] = node.CaptureRange(branch);
  return {inputs.begin() + begin, inputs.begin() + end};
}

}  // namespace cofactor
