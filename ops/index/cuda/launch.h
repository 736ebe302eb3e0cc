#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/index/problem.h"

namespace cofactor::cuda {

void LaunchGather(const GatherProblem& problem, cudaStream_t stream);
void LaunchScatter(const ScatterProblem& problem, cudaStream_t stream);

}  // namespace cofactor::cuda
