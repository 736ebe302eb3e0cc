// Replaces regions of a graph, whose values share a batch and are small otherwise, by single
// kernels.
#pragma once

#include "cofactor/ops/fusion/partition/split.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor::fusion {

struct RecordedRegion {
  ItemProgram program;
  int64_t items;
};
using RecordedRegions = std::map<size_t, RecordedRegion>;  // by the position of the node

// Of the nodes that stand for many.
const OpDef& FusedOp();

// What a device brings to fusion.
struct Backend {
  SplitRules split_rules;
  size_t max_instructions;  // a region ends once it has more
  // The kernel takes the program's inputs and outputs, and reports any item that fails a check.
  absl::StatusOr<Kernel> (*compile)(const ItemProgram& program, int64_t items, Provider& provider,
                                    int threads);
  // If there is one, it first makes kernels of its own for some of the nodes.
  absl::StatusOr<FusedGraph> (*start)(const Graph&, const SplitRules&, Provider&) = nullptr;
  // If there is one, it gets the fused graph and gives the final one.
  absl::StatusOr<FusedGraph> (*finish)(const Backend&, FusedGraph, const RecordedRegions&,
                                       int threads) = nullptr;
};

absl::StatusOr<FusedGraph> Fuse(const Backend& backend, const Graph& graph, Provider& provider,
                                int threads);

}  // namespace cofactor::fusion
