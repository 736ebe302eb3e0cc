#pragma once

#include "cofactor/runtime/builder.h"
#include "cofactor/runtime/registry.h"

namespace cofactor {

// x, which gradients treat as a constant.
inline Value StopGradient(Value x) { return Apply("StopGradient", {x}); }

void DefineStopGradient(Registry& registry);

}  // namespace cofactor
