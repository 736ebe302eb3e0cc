// Passes over a whole matrix, with the best SIMD target of this machine.
#pragma once

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor::cpu {

// Row i has the columns from begin + i·begin_step up to end + i·end_step, within [0, width).
struct Trapezoid {
  int rows;
  Index width;
  Index begin = 0;
  int begin_step = 0;
  Index end = width;
  int end_step = 0;
};

// The greatest magnitude in part of a dense real matrix: infinite if any there is not finite.
template <class T>
T LargestIn(const T* matrix, const Trapezoid& part);

// to[j·to_stride + i] = from[i·from_stride + j], for elements of 4, 8 or 16 bytes.
void TransposeMatrix(const void* from, Index from_stride, int m, int n, int element_bytes, void* to,
                     Index to_stride);

}  // namespace cofactor::cpu
