#pragma once

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor::cpu {

// An elementwise function of arrays of one length. The output may be one of the inputs.
using DenseLoop = void (*)(const void* const* inputs, void* output, Index count);

}  // namespace cofactor::cpu
