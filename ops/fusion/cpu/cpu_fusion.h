#pragma once

#include "cofactor/ops/fusion/partition/cost_model.h"
#include "cofactor/runtime/kernel/fused_graph.h"

namespace cofactor::cpu {

// Machine code is made where fusion::CanMakeMachineCode(). The interpreter runs anywhere.
enum class RegionCode { kMachineCode, kInterpreted };

fusion::CostModel CostsOf(RegionCode code);

// Fuses regions, and joins what is left into slabs. Tests give it other costs.
Fuser FuserWith(RegionCode code, const fusion::CostModel& costs);

// The fastest of those that this machine can run.
Fuser DefaultFuser();

}  // namespace cofactor::cpu
