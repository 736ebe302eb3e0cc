// What ONNX Runtime's CPU provider can run, from its release 1.24 on.
#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// Whether it has a kernel for a node in file terms, and for every node in its subgraphs.
bool OnnxRuntimeRuns(const Graph& graph, const Node& node);

}  // namespace cofactor
