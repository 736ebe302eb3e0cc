#pragma once

#include "cofactor/ops/linalg/elimination/lu_kernel.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::cuda {

// The large tier: cuBLAS's batched routines, or cuSOLVER for a few matrices or rectangular ones.
template <class T>
absl::StatusOr<LuSolver> LibrarySolver(const LuProblem& problem, CudaProvider& provider);

}  // namespace cofactor::cuda
