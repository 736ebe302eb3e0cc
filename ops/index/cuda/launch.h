#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/index/problem.h"

namespace cofactor::cuda {

void LaunchGather(const IndexProblem& problem, size_t element_bytes, cudaStream_t stream);
void LaunchScatter(const IndexProblem& problem, void* workspace, cudaStream_t stream);
size_t ScatterWorkspaceBytes(Index rows);

}  // namespace cofactor::cuda
