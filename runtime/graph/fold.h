#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// Computes, on the calling thread, a node whose inputs are constants of `graph` and whose outputs
// have known shapes. Whatever its kernel reports is an error.
absl::StatusOr<std::vector<Tensor>> Fold(const Graph& graph, const Node& node,
                                         const std::vector<ValueInfo>& outputs);

}  // namespace cofactor
