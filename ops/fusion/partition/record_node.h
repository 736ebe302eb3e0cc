// Runs the item rule of a node on the current Recorder.
#pragma once

#include "cofactor/ops/fusion/partition/split.h"

namespace cofactor::fusion {

// The real numbers in a value.
int64_t NumbersIn(const TensorType& type);

// The numbers of one item of each output, from those of each operand. Fails if the rule gives
// results of the wrong size.
absl::StatusOr<std::vector<ScalarIds>> RecordNode(const Graph& graph, const Node& node,
                                                  const SplitNode& split,
                                                  const ItemInputs& operands);

// The first of the equal `blocks` of a value, if it is a constant and they are all the same.
std::optional<ScalarIds> RecordConstant(const ValueInfo& value, int64_t blocks);

}  // namespace cofactor::fusion
