// Decides, for each node, into how many items its work is split. Nodes with one count can share a
// region.
#pragma once

#include "cofactor/ops/fusion/node_form.h"

namespace cofactor::fusion {

struct SplitNode {
  NodeForm form;              // with the outer sizes of one item
  std::vector<bool> uniform;  // for each operand: do all items read the whole of it?
  int64_t items;
  DType precision;  // kNoType if the node has only bools and integers
};

// The most instructions for one item of a node that is worth fusing, given the number of items.
using CostLimit = int64_t (*)(int64_t items);

// None for a node that cannot be fused.
std::vector<std::optional<SplitNode>> SplitNodes(const Graph& graph, CostLimit limit);

}  // namespace cofactor::fusion
