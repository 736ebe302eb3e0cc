// The GPU's kernels for Eigh.
#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/linalg/eigh_problem.h"

namespace cofactor::cuda {

// Tiny: Jacobi, with a thread for each matrix.
inline constexpr int kMaxJacobiOrder = 8;
template <class T>
void LaunchThreadEigh(const EighProblem& problem, cudaStream_t stream);

// Large: the steps around cuSOLVER, for the items [first, first + capacity). Those past the end of
// the batch repeat its last, so that every call has the size that its workspace was asked for.
template <class T>
struct EighChunk {
  // Device memory, all with room for `capacity` items.
  T* matrices;
  T* values;
  T* row_magnitudes;
  int* library_info;

  Index first;
  Index capacity;
};

template <class T>
void LaunchEighLoad(const EighProblem& problem, const EighChunk<T>& chunk, cudaStream_t stream);
template <class T>
void LaunchEighStore(const EighProblem& problem, const EighChunk<T>& chunk, cudaStream_t stream);

}  // namespace cofactor::cuda
