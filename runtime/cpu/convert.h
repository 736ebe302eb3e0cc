#pragma once

#include <cstdint>

#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor {

// Converts the elements [begin, end) of one array into the same places of another.
using Converter = void (*)(const void* source, void* target, int64_t begin, int64_t end);

// Floats become integers by SaturatingCast, and a complex number loses its imaginary part unless it
// becomes bool. Null if either type is none.
Converter FindConverter(DType from, DType to);

}  // namespace cofactor
