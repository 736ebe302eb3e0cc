#pragma once

#include "cofactor/ops/fusion/partition/partition.h"
#include "cofactor/runtime/session/plan.h"

namespace cofactor::fusion {

// Joins kernels that treat the rows of a large batch apart into one, which runs them all on one
// slab of rows after another. What they hand on then stays in a core's cache. `compile` makes
// kernels for one thread.
absl::StatusOr<FusedGraph> JoinIntoSlabs(Partition partition, int64_t batch, RegionCompiler compile,
                                         int threads);

// How a batch is cut. If the slabs do not divide it, the last overlaps the one before.
struct Slabs {
  int64_t count() const { return batch / rows; }

  int64_t batch;
  int64_t rows;
};

// Runs the plan, which is for one slab and one thread, on each slab. `row_bytes` has the size of
// one row of each input and then each output; 0 for an input that is not cut.
Kernel SlabKernel(Plan plan, Slabs slabs, std::vector<size_t> row_bytes, int threads);

}  // namespace cofactor::fusion
