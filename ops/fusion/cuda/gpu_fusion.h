#pragma once

#include "cofactor/ops/fusion/cuda/compile.h"
#include "cofactor/ops/fusion/partition/partition.h"

namespace cofactor::fusion {

// All that fusion needs of a GPU. So its sources can be written and compiled where there is none.
struct Gpu {
  int max_shared_bytes;  // of a thread block
  std::function<std::shared_ptr<const FusedKernel>(const std::string& source)> load;
};

// Joins nodes into block kernels where a thread is too small, and the rest into regions.
absl::StatusOr<FusedGraph> FuseForGpu(const Graph& graph, const Gpu& gpu);

// Joins the work around factorisations that are too large for a thread into kernels in which a
// thread block takes a few rows of the batch through all of it.
absl::StatusOr<FusedGraph> JoinIntoBlocks(const Graph& graph, const CostModel& costs,
                                          const Gpu& gpu);

}  // namespace cofactor::fusion
