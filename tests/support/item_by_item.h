// A loop over the items, as the reference for a batched graph.
#pragma once

#include "support/device_test.h"

namespace cofactor::testing {

NamedTensors RunOnce(const absl::StatusOr<Graph>& graph, const NamedTensors& inputs,
                     const SessionOptions& options);

// Along a new first axis.
Tensor Stacked(const Tensors& items);

// The inputs of VmapGraph. All items get the `shared` ones of the first.
NamedTensors BatchOfItems(const std::vector<NamedTensors>& items,
                          const std::vector<std::string>& shared = {});

// What VmapGraph must give for those.
NamedTensors RunItemByItem(const absl::StatusOr<Graph>& graph, std::vector<NamedTensors> items,
                           const std::vector<std::string>& shared = {});

// Whether the two have the same names, types and shapes, and values as near as Holds asks.
::testing::AssertionResult Agree(const NamedTensors& found, const NamedTensors& expected,
                                 double tolerance = 1e-11);

}  // namespace cofactor::testing
