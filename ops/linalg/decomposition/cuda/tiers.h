// The GPU's kernels for a DecompositionProblem.
#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/linalg/decomposition/problem.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cuda {

// Tiny: a thread for each square matrix, in registers. Not for Eig.
inline constexpr int kMinThreadDecomposition = 2;
template <class T>
constexpr int MaxThreadDecomposition(Decomposition task) {
  return sizeof(T) == 4 && task != Decomposition::kQr ? 6 : 4;
}
template <class T>
void LaunchThreadDecomposition(const DecompositionProblem& problem, cudaStream_t stream);

// Small, for many matrices: up to a warp for each, whose work lies in shared memory. Not for Eig.
inline constexpr size_t kMaxWarpWorkBytes = 10 << 10;
template <class T>
void LaunchWarpDecomposition(const DecompositionProblem& problem, cudaStream_t stream);

// Small, for fewer or larger ones: a block for each, in which this many threads share a column.
inline constexpr int kBlockSubgroup = 8;
template <class T>
void LaunchBlockDecomposition(const DecompositionProblem& problem, int max_shared_bytes,
                              cudaStream_t stream);

// Large: the steps around cuSOLVER, for the items [first, first + capacity). Those past the end of
// the batch repeat its last, so that a batched call has the size that its workspace was asked for.
struct DecompositionChunk {
  // Device memory, both with room for `capacity` items.
  void* work;
  int* library_info;

  Index first;
  Index capacity;
};

template <class T>
void LaunchChunkLoad(const DecompositionProblem& problem, const DecompositionChunk& chunk,
                     cudaStream_t stream);
template <class T>
void LaunchChunkFinish(const DecompositionProblem& problem, const DecompositionChunk& chunk,
                       cudaStream_t stream);

}  // namespace cofactor::cuda
