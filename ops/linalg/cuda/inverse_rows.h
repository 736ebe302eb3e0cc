#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/linalg/lu_problem.h"
#include "cofactor/runtime/dtype.h"

namespace cofactor::cuda {

// Small, for Inverse: a block for each matrix, and a thread for each row, which must fit its
// registers.
template <class T>
inline constexpr int kMaxRowOrder = 512 / sizeof(T);

template <class T>
constexpr int RowInverseSharedBytes(int n) {
  return n * (n | 1) * static_cast<int>(sizeof(T));
}

template <class T>
void LaunchRowInverse(const LuProblem& problem, cudaStream_t stream);

}  // namespace cofactor::cuda
