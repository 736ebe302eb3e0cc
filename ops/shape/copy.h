#pragma once

#include <cstddef>

#include "cofactor/runtime/kernel/strided.h"

namespace cofactor {

// The one thing that a device must do for the shape operators.
struct StridedCopy {
  Strided<2> walk;  // through the source, then the target
  size_t element_bytes = 0;
  const void* source = nullptr;  // null: write zeros
  void* target = nullptr;
  bool adds = false;  // to what the target holds; the elements are float or double
};

}  // namespace cofactor
