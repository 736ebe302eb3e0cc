#pragma once

#include "cofactor/ops/fusion/partition/partition.h"

namespace cofactor::fusion {

// Joins kernels that treat the rows of a large batch apart into one, which runs them all on one
// slab of rows after another. What they hand on then stays in a core's cache.
absl::StatusOr<FusedGraph> JoinIntoSlabs(const Backend& backend, FusedGraph fused,
                                         const RecordedRegions& regions, int threads);

}  // namespace cofactor::fusion
