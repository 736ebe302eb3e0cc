#pragma once

#include "cofactor/runtime/registry.h"

namespace cofactor {

// SessionOptions::check_condition: a pass, and the operator that its warnings come from.
void DefineConditionCheck(Registry& registry);

}  // namespace cofactor
