#pragma once

#include "cofactor/ops/fusion/partition/cost_model.h"
#include "cofactor/runtime/kernel/fused_graph.h"

namespace cofactor::cpu {

fusion::CostModel InterpreterCosts();

// Joins nodes into regions that are interpreted, and then steps into slabs.
Fuser FuserWith(const fusion::CostModel& costs);

}  // namespace cofactor::cpu
