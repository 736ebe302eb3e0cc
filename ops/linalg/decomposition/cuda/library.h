#pragma once

#include "cofactor/ops/linalg/decomposition/kernel.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::cuda {

// The large tier: cuSOLVER, on a chunk of the batch at a time.
template <class T>
absl::StatusOr<DecompositionSolver> LibraryDecomposition(const DecompositionProblem& problem,
                                                         CudaProvider& provider);

}  // namespace cofactor::cuda
