#pragma once

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor {

// Truncates towards zero and clamps to the integer's range; NaN gives 0. C++ leaves both cases
// undefined, and the CPU and the GPU would differ.
template <class Integer>
COFACTOR_PORTABLE Integer SaturatingCast(double x) {
  constexpr bool kSigned = static_cast<Integer>(-1) < 1;
  constexpr auto kMax =
      static_cast<Integer>(~0ULL >> (64 - 8 * sizeof(Integer) + (kSigned ? 1 : 0)));
  constexpr auto kMin = static_cast<Integer>(~kMax);
  if (x >= static_cast<double>(kMax)) return kMax;
  if (x > static_cast<double>(kMin)) return static_cast<Integer>(x);
  return x < 0 ? kMin : 0;
}

}  // namespace cofactor
