#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "cofactor/ops/elementwise/problem.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cuda {

struct ElementwiseLauncher {
  const char* op;
  DType dtype;
  void (*launch)(const ElementwiseProblem&, cudaStream_t);
};

std::vector<ElementwiseLauncher> ElementwiseLaunchers();

void LaunchCast(const ElementwiseProblem& problem, DType from, DType to, cudaStream_t stream);

}  // namespace cofactor::cuda
