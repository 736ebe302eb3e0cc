// Loops and branches as work on items.
//
// A condition is one for all items. But under `vmap` it asks whether any item of the batch has a
// flag, and the others then keep their values. So each item may go by its own flag, if recording
// the body without the flag shows that it makes no difference to that item.
#pragma once

#include "cofactor/ops/fusion/partition/body.h"

namespace cofactor::fusion {

// With the most items for which all that it needs is known. An error says why there are none, as
// those of WorkOf do.
absl::StatusOr<SplitNode> SplitControlFlow(const Graph& graph, const Node& node,
                                           const CostModel& costs);

// For a node of a body. Its sequences are then numbers like any others, so such a loop is unrolled.
absl::StatusOr<SplitNode> SplitNestedControlFlow(const Graph& graph, const Node& node,
                                                 const Surroundings& around);

}  // namespace cofactor::fusion
