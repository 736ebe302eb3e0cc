// A model for ONNX Runtime. What that cannot run is gathered into *parts*, each of which becomes
// one node that holds a model. The library in frontends/onnxruntime runs those nodes.
#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// Version 1 of this domain has one operator. Its one attribute is a string with the bytes of an
// ONNX model, whose inputs and outputs are those of the node, in order.
inline constexpr char kPartDomain[] = "cofactor.onnxruntime";
inline constexpr char kPartOp[] = "Model";
inline constexpr char kPartAttribute[] = "model";

// Takes a graph in file terms. The result is only for writing: no registry has its new operator.
absl::StatusOr<Graph> WithPartsWrapped(const Graph& graph);

}  // namespace cofactor
