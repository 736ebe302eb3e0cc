#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "cofactor/ops/reduce/problem.h"

namespace cofactor::cuda {

// Room for the partial totals of a reduction with few outputs: enough threads to fill a GPU.
inline constexpr Index kMaxPartialTotals = 1 << 17;

struct ReduceLauncher {
  const char* op;
  DType dtype;
  void (*launch)(const ReduceProblem&, void* partial_totals, cudaStream_t);
};

std::vector<ReduceLauncher> ReduceLaunchers();

struct CumulativeLauncher {
  const char* op;
  DType dtype;
  void (*launch)(const CumulativeProblem&, cudaStream_t);
};

std::vector<CumulativeLauncher> CumulativeLaunchers();

}  // namespace cofactor::cuda
