#pragma once

#include <functional>

#include "cofactor/runtime/graph/value.h"

namespace cofactor {

// Gets a node with subgraphs whose inputs have known shapes. Returns its outputs, or none to keep
// it.
using ControlFlowRewriter = std::function<std::vector<Value>(GraphBuilder&, const Node&)>;

// Lowers nodes whose shapes are known, computes 16-bit floats in float32, folds constants and shape
// arithmetic, merges equal nodes and drops dead ones. Given a graph whose input shapes and by-value
// inputs are all known, what is left has kernels that suit the device, or aliases its input.
// `inputs` are as for Rewrite.
absl::StatusOr<Graph> Simplify(const Graph& graph, DeviceKind device = DeviceKind::kCpu,
                               const ControlFlowRewriter& control = {},
                               std::span<const ValueInfo> inputs = {});

// Computes, on the calling thread, a node whose inputs are constants of `graph` and whose outputs
// have known shapes. Whatever its kernel reports is an error.
absl::StatusOr<std::vector<Tensor>> Fold(const Graph& graph, const Node& node,
                                         const std::vector<ValueInfo>& outputs);

}  // namespace cofactor
