#pragma once

#include <span>

#include "cofactor/runtime/graph/graph.h"

namespace cofactor {

// Checks that there is a tensor for each input of the graph, with its type and its known sizes, and
// that dimensions of one name are equal.
absl::Status CheckInputs(const Graph& graph, std::span<const Tensor> tensors);

// Whether the tensor has the element type, and the rank and sizes as far as they are known.
bool HasType(const Tensor& tensor, const TensorType& type);

}  // namespace cofactor
