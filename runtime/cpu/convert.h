#pragma once

#include <cstdint>

#include "cofactor/runtime/dtype.h"

namespace cofactor {

// Converts the elements [begin, end) of one array into the same places of another.
using Converter = void (*)(const void* source, void* target, int64_t begin, int64_t end);

// Null if either type is complex. Floats become integers by SaturatingCast.
Converter FindConverter(DType from, DType to);

}  // namespace cofactor
