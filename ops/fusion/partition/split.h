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
  // Only for loops and branches. Otherwise no operand has rows, and each output is dense.
  std::vector<std::optional<Rows>> rows = {};  // for each operand
  std::vector<Argument> outputs = {};
};

// The items take the outer axes in turn, and perhaps only part of the last. None if they cannot.
std::optional<SplitNode> SplitInto(const NodeWork& work, int64_t items);

// About the instructions for one item.
inline int64_t CostOfItem(const SplitNode& split) {
  const auto blocks = static_cast<double>(Product(split.work.outer));
  return static_cast<int64_t>(std::min(blocks * static_cast<double>(split.work.cost), 0x1p40));
}

// For each node. An error says why it cannot be fused, as those of WorkOf do.
std::vector<absl::StatusOr<SplitNode>> SplitNodes(const Graph& graph, const CostModel& costs);

}  // namespace cofactor::fusion
