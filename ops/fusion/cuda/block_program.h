// What a block of threads does to its rows of the batch: steps with a barrier after each, whose
// values lie in shared memory.
#pragma once

#include "cofactor/ops/fusion/cuda/block_work.h"

namespace cofactor::fusion {

// One value in shared memory. Sizes are in real numbers. A line is the value's last axis. A gap
// follows each line and each row whose length would cause bank conflicts, so that threads can each
// read a line, as vectors, or each a column.
struct BlockBuffer {
  ValueId value;  // a root
  DType dtype;
  int size;  // of a row
  int line;
  int gap;
  int row_pitch;  // 0 if all rows have the same
  size_t bytes;
  size_t offset = 0;  // in bytes
};

struct BlockStep {
  struct Items {
    ItemProgram program;
    int64_t per_row;
  };

  std::variant<Items, GroupRoutine> work;
  std::vector<int> inputs = {};  // buffers
  std::vector<int> outputs = {};
  std::vector<int> loaded = {};  // from global memory, before the step
  std::vector<int> stored = {};  // to it, after
};

struct BlockProgram {
  BlockBatch batch;
  std::vector<BlockBuffer> buffers = {};
  std::vector<BlockStep> steps = {};
  size_t shared_bytes = 0;
  size_t instructions = 0;  // roughly
};

struct BlockNode {
  int position;  // in the graph
  const BlockWork* work;
};

// `readers` counts, by root, the reads of all of the graph's nodes and outputs.
absl::StatusOr<BlockProgram> RecordBlock(const Graph& graph, const std::vector<ValueId>& roots,
                                         const std::vector<int>& readers, BlockBatch batch,
                                         std::span<const BlockNode> nodes);

// CUDA for `Fused(rows, failures, loaded..., stored...)`, with the buffers in the order of the
// steps. Like a thread's, it holds neither the size of the batch nor any name from a model.
std::string BlockSource(const BlockProgram& program);

}  // namespace cofactor::fusion
