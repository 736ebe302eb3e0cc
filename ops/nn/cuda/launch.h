#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/nn/problem.h"

namespace cofactor::cuda {

// For float and double.
template <class T>
void LaunchRows(const RowProblem& problem, cudaStream_t stream);

}  // namespace cofactor::cuda
