// The elementwise functions on the CPU, for code that has its numbers in plain arrays.
#pragma once

#include <string_view>

#include "cofactor/runtime/kernel/portable.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cpu {

// An elementwise function of arrays of one length. The output may be one of the inputs.
using DenseLoop = void (*)(const void* const* inputs, void* output, Index count);

// That of an operator's own kernel, for float32 or float64. Null if there is none.
DenseLoop DenseLoopOf(std::string_view op, DType dtype);

}  // namespace cofactor::cpu
