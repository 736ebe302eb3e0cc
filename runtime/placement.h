// Chooses the device for a node, and makes its kernel.
#pragma once

#include "cofactor/runtime/kernel.h"

namespace cofactor {

// `wanted` if it has a kernel for the node, else the CPU.
DeviceKind PlaceNode(const Graph& graph, const Node& node, DeviceKind wanted);

// The shape must be known.
TensorSpec SpecOf(const ValueInfo& value);

// A kernel that works on the memory of `provider`: one placed on the CPU is wrapped in copies. All
// shapes must be known.
absl::StatusOr<Kernel> MakeKernel(const Graph& graph, const Node& node,
                                  const std::vector<TensorSpec>& outputs, Provider& provider,
                                  int threads);

// Whether there is nothing to compute and nothing to check.
bool HasNoWork(const Node& node, const std::vector<TensorSpec>& outputs);

}  // namespace cofactor
