// Operators that leave a value as it is, and change its gradient.
#pragma once

#include "cofactor/runtime/graph/builder.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

// x, which gradients treat as a constant.
inline Value StopGradient(Value x) { return Apply("StopGradient", {x}); }

// Defines StopGradient, and CustomGradient(y, g, x₁, dx₁, x₂, dx₂, …), whose value is y. Nothing
// flows back into y. Instead each xᵢ gets dxᵢ, computed with the cotangent in place of g.
void DefineGradientOverrides(Registry& registry);

}  // namespace cofactor
