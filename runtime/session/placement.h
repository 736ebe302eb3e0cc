// Chooses the device for a node, and makes its kernel.
#pragma once

#include "cofactor/runtime/kernel/kernel.h"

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

// For a factory of another device that would rather not take a request: the CPU's kernel for the
// type of the first input, between copies.
absl::StatusOr<Kernel> KernelOnCpu(const KernelRequest& request);

// Whether there is nothing to compute and nothing to check.
bool HasNoWork(const Node& node, const std::vector<TensorSpec>& outputs);

}  // namespace cofactor
