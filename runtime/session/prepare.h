// What is done to a graph before it is planned.
#pragma once

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

// The graph that a program runs: after the passes of the registry, and simplified. Its subgraphs
// are yet to be prepared.
absl::StatusOr<Graph> Prepare(Graph graph, const SessionOptions& options, DeviceKind device);

// Simplifies a prepared graph whose inputs have known shapes, and prepares its subgraphs for
// theirs. Fails unless all shapes follow. `inputs` are as for Rewrite.
absl::StatusOr<Graph> Specialise(const Graph& graph, const SessionOptions& options,
                                 DeviceKind device, std::span<const ValueInfo> inputs = {});

// In NumPy, PyTorch and C any byte but 0 is true, and kernels need 0 or 1.
absl::StatusOr<Graph> WithCanonicalBools(Graph graph);

}  // namespace cofactor
