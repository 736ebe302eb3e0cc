#pragma once

#include "cofactor/ops/linalg/matrix_op.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// SessionOptions::check_condition: a pass, and the operator that its warnings come from.
void DefineConditionCheck(Registry& registry, const std::vector<MatrixOp>& ops);

}  // namespace cofactor
