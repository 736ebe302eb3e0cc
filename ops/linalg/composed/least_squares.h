#pragma once

#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// The pass that spares an Lstsq its SVD, for the matrices that a QR proves to have full rank.
void AddLeastSquaresPass(Registry& registry);

}  // namespace cofactor
