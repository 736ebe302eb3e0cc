// What a block of threads does to its rows of the batch: steps with a barrier after each, whose
// values lie in shared memory.
#pragma once

#include "cofactor/ops/fusion/cuda/block_work.h"

namespace cofactor::fusion {

// In real numbers. A gap follows each line and each row that would else end where a bank begins,
// so that threads may each read a line, as vectors, or each a column.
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

  std::variant<Items, GroupWork> work;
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
BlockProgram RecordBlock(const Graph& graph, const std::vector<ValueId>& roots,
                         const std::vector<int>& readers, BlockBatch batch,
                         std::span<const BlockNode> nodes);

}  // namespace cofactor::fusion
