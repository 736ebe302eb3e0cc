// How the values of a loop's body depend on the iteration, for rewriting the loop.
#pragma once

#include "cofactor/ops/control/loop_inputs.h"

namespace cofactor {

// An invariant is the same in each iteration. A counter is an int64 of one element, which goes up
// or down by a fixed step. Both are built in the graph around the loop, when they are asked for.
class LoopValues {
 public:
  // The inputs of `loop` are values of `builder`.
  LoopValues(GraphBuilder& builder, const Node& loop);

  bool IsInvariant(ValueId id) const { return !varies_[id]; }
  Value Invariant(ValueId id);

  // 0 unless it is a counter.
  int64_t StepOf(ValueId id) const { return steps_.contains(id) ? steps_.at(id) : 0; }
  // A vector with the counter's values in all `iterations`, which are 0, 1, 2, ...
  Value AllOf(ValueId counter, Value iterations);

  // How often the loop runs, if that follows from its inputs: the length of a Scan, a count, or the
  // limit of a condition such as i < n. Otherwise it is empty.
  Value Count();

 private:
  void FindCarriedCounters();
  bool CanRunAhead(const Node& node) const;
  Value SizesKnownAhead(const Node& node) const;
  std::optional<int64_t> StepOfResult(const Node& node) const;
  std::optional<int64_t> KnownInteger(ValueId id) const;
  Value CountToLimit();

  GraphBuilder& builder_;
  const LoopParts parts_;
  const Graph& body_;
  const LoopInputs inputs_;
  std::vector<bool> varies_;
  std::map<ValueId, int64_t> steps_;  // 0 for other functions of counters, such as comparisons
  std::map<ValueId, Value> starts_;   // of the counters that are inputs of the body
  std::map<ValueId, Value> built_;
};

}  // namespace cofactor
