// How the threads of a block share a node's work on some rows of the batch.
#pragma once

#include "cofactor/ops/fusion/partition/split.h"

namespace cofactor::fusion {

inline constexpr int kBlockThreads = 128;

// The batch of the nodes that call for blocks, and their largest order.
struct BlockBatch {
  int lanes() const { return order <= 16 ? 16 : 32; }
  int rows_per_block() const { return std::min(kBlockThreads / lanes(), max_rows_per_block); }

  int64_t rows;
  int order;
  // So that the largest matrices leave shared memory for several blocks at once.
  int max_rows_per_block = kBlockThreads;
};

// None unless a factorisation or a product is too large for a thread, and fits a block.
std::optional<BlockBatch> FindBlockBatch(const Graph& graph, const CostModel& costs);

struct BlockWork {
  std::vector<bool> cut_inputs;                 // those that have a part for each row
  std::variant<SplitNode, GroupRoutine> split;  // the first has items for the whole batch
  bool needs_block;  // true for a routine or a large product; other nodes join to save memory
                     // traffic
};

// None for a node that cannot be in a block.
std::optional<BlockWork> BlockWorkOf(const Graph& graph, const Node& node, BlockBatch batch);

}  // namespace cofactor::fusion
