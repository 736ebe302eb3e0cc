#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// Lowers nodes whose shapes are known, computes 16-bit floats in float32, folds constants and shape
// arithmetic, merges equal nodes and drops dead ones. Given a graph whose input shapes and by-value
// inputs are all known, what is left has kernels, or aliases its input.
absl::StatusOr<Graph> Simplify(const Graph& graph);

}  // namespace cofactor
