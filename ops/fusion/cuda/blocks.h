#pragma once

#include "cofactor/ops/fusion/partition/partition.h"

namespace cofactor::fusion {

// Joins the work around factorisations that are too large for a thread into kernels in which a
// block takes a few rows of the batch through all of it.
absl::StatusOr<FusedGraph> JoinIntoBlocks(const Graph& graph, const SplitRules& thread_rules,
                                          Provider& provider);

}  // namespace cofactor::fusion
