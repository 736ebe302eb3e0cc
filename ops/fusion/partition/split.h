// Decides, for each node, into how many items its work is split. Nodes with one count can share a
// region.
#pragma once

#include "absl/functional/function_ref.h"
#include "cofactor/ops/fusion/partition/cost_model.h"
#include "cofactor/ops/fusion/partition/rules.h"

namespace cofactor::fusion {

struct SplitNode {
  NodeWork work;              // with the outer sizes of one item
  std::vector<ItemMap> maps;  // for each operand
  int64_t items;
};

// The items take the outer axes in turn, and perhaps only part of the last. None if they cannot.
std::optional<SplitNode> SplitInto(const NodeWork& work, int64_t items);

// For each node. An error says why it cannot be fused, as those of WorkOf do.
std::vector<absl::StatusOr<SplitNode>> SplitNodes(const Graph& graph, const CostModel& costs);

}  // namespace cofactor::fusion
