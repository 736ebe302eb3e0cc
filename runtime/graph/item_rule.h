// An operator's item rule says what a node does to one item of its batch, as arithmetic on single
// numbers. A node that has one can be fused with its neighbours, on every device.
#pragma once

#include <span>

#include "cofactor/runtime/graph/batch_rule.h"

namespace cofactor {

// A real number in the item program that is being recorded. A complex element is two of them.
using ScalarId = int;
using ScalarIds = std::vector<ScalarId>;

// For each input, the numbers of one item in row-major order. An input that is left out, or is a
// constant list of integers, has none.
using ItemInputs = std::vector<std::span<const ScalarId>>;

// Records the work on one item, and appends the numbers that it gives to those of each output.
// `fusion::Formula` makes one from a function that is written with + and *.
using ItemRecording = std::function<void(const ItemInputs& in, std::vector<ScalarIds>& out)>;

// The work on an item, or on one of its equal parts.
struct ItemCode {
  ItemRecording record;
  int64_t cost = 1;  // about the number of instructions that one call records
  // `record` is called once for each part. It gets that part of the first input, and the whole item
  // of the others. A matrix product has a part for each row, so that threads can share it.
  int64_t parts = 1;
};

// CUDA code by which a group of threads does an item that is too large for one thread.
struct GroupRoutine {
  std::string header;  // that declares it
  // Takes the buffers of the inputs and then of the outputs, and returns whether a check failed. It
  // may name `kLanes`, the size of a group, and the `kThreads` and the `kRows` of the batch in a
  // block.
  std::string function;
  int order;             // the threads that a group needs; 0 if all of the block work together
  int64_t elements;      // that one thread would hold, if it did the item alone
  int64_t instructions;  // about
  bool checks = false;   // whether it can return true
};

struct ItemWork {
  ItemCode code;  // whose parts are consecutive in the first input
  // The same with parts that are columns of the first input, for GPU threads that share an item.
  std::optional<ItemCode> by_columns = {};
  std::optional<GroupRoutine> routine = {};
  // Whether the node's own CPU kernel keeps its vectors full, so that fusion would only slow it.
  bool fills_vectors = false;
  bool has_loop = false;  // which threads that share an item cannot run
};

// None if the node cannot be fused.
using ItemRule = std::function<std::optional<ItemWork>(const NodeView&)>;

}  // namespace cofactor
