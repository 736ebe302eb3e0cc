#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/matmul/problem.h"

namespace cofactor::cuda {

// A thread for each element of the result.
template <class T>
void LaunchSmallMatMul(const MatMulShape& shape, const void* a, const void* b, void* c,
                       cudaStream_t stream);

}  // namespace cofactor::cuda
