#pragma once

#include "cofactor/ops/linalg/elimination/lu_problem.h"

namespace cofactor {

// Where the small and large tiers keep one matrix while they work on it. Offsets count bytes.
struct LuLayout {
  static constexpr Index kAlignment = 64;
  static constexpr Index kStateBytes = 64;

  // The strides count elements, and are at least m and k.
  COFACTOR_PORTABLE LuLayout(const LuProblem& problem, Index element_bytes, Index matrix_stride,
                             Index rhs_stride)
      : column_stride(matrix_stride > 0 ? matrix_stride : 1),
        row_stride(rhs_stride > 0 ? rhs_stride : 1) {
    const Index steps = problem.steps();
    matrix = Reserve(column_stride * problem.n * element_bytes);
    rhs = Reserve(problem.k > 0 ? row_stride * problem.n * element_bytes : 0);
    exponents = Reserve(steps * element_bytes);
    pivots = Reserve(steps * Index{sizeof(int)});
    order = Reserve(steps * Index{sizeof(int)});
  }

  COFACTOR_PORTABLE Index Reserve(Index size) {
    const Index offset = bytes;
    bytes += (size + kAlignment - 1) / kAlignment * kAlignment;
    return offset;
  }

  Index column_stride;  // of the matrix, which is column-major as the libraries want it
  Index row_stride;     // of the right-hand sides, which are row-major
  Index bytes = kStateBytes;
  Index matrix;
  Index rhs;
  Index exponents;
  Index pivots;
  Index order;
};

}  // namespace cofactor
