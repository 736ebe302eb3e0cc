#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor::fusion {

// If a slab of the node's outputs, cut along their first axis, needs only the same slab of some
// inputs and the whole of the others: which inputs are cut. All shapes are known.
std::optional<std::vector<bool>> InputsCutWithOutputs(const Graph& graph, const Node& node);

}  // namespace cofactor::fusion
