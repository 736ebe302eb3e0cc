// Decides, for each node, into how many items its work is split. Nodes with one count can share a
// region.
#pragma once

#include "cofactor/ops/fusion/partition/node_work.h"

namespace cofactor::fusion {

struct SplitNode {
  NodeForm form;              // with the outer sizes of one item
  std::vector<ItemMap> maps;  // for each operand
  int64_t items;
  DType precision;  // kNoType if the node has only bools and integers
};

struct SplitRules {
  // The most instructions for one item of a node that is worth fusing, given the number of items.
  int64_t (*max_cost)(int64_t items);
  // Whether items are threads of a compiled kernel, and not lanes. Then they can have any ItemMap,
  // work that is large for one of the batch is split finer, and no item holds the whole batch.
  bool compiled;
};

// None if the tensors that a kernel would get are empty, or of types that no region holds together.
std::optional<DType> PrecisionOf(const Graph& graph, const Node& node);

// For a node that has a precision.
std::optional<NodeForm> FormOf(const Graph& graph, const Node& node);

// The items take the outer axes in turn, and perhaps only part of the last.
std::optional<SplitNode> SplitInto(const NodeForm& form, int64_t items, DType precision);

// None for a node that cannot be fused.
std::vector<std::optional<SplitNode>> SplitNodes(const Graph& graph, const SplitRules& rules);

}  // namespace cofactor::fusion
