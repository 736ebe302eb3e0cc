// Replaces regions of a graph, whose values share a batch and are small otherwise, by single
// kernels.
#pragma once

#include "cofactor/ops/fusion/partition/split.h"
#include "cofactor/runtime/kernel/fused_graph.h"

namespace cofactor::fusion {

// A node that stands for `count` others, and is named after the first: `3 <kind> from Add "x"`.
Node FusedNode(size_t count, std::string_view kind, const Node& first);

struct Partition {
  FusedGraph fused;
  std::map<size_t, std::shared_ptr<const RecordedRegion>> regions = {};  // by the node's position
};

// The kernel takes the program's inputs and outputs, and reports any item that fails a check.
using RegionCompiler =
    absl::FunctionRef<absl::StatusOr<Kernel>(const ItemProgram& program, int64_t items)>;

// Nodes that are fused already stay as they are. Fails, and says why, unless each loop and branch
// can be part of a region, or the costs allow none. Those are in the form that WithLoopsLaidOut
// gives.
absl::StatusOr<Partition> FuseRegions(const FusedGraph& given, const CostModel& costs,
                                      RegionCompiler compile);

}  // namespace cofactor::fusion
