#pragma once

#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// The operator, and the pass that replaces it by products and a loop.
void DefineMatrixExp(Registry& registry);

}  // namespace cofactor
