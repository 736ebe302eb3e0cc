// How fusion meets the planner.
#pragma once

#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor {

// A graph in which some nodes stand for many, and bring their kernels with them.
struct FusedGraph {
  Graph graph;
  std::map<size_t, Kernel> kernels = {};  // by the position of the node
};

// Gets a simplified graph whose shapes are all known.
using Fuser = std::function<absl::StatusOr<FusedGraph>(const Graph&, Provider&, int threads)>;

// A fused kernel knows only that something failed, and gives this. The stage is then run again
// without fusion, which names the node and the matrix.
inline absl::Status NeedsUnfusedRun() { return absl::AbortedError("a check failed"); }

}  // namespace cofactor
