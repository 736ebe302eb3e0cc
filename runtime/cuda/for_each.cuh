#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "cofactor/runtime/cuda/warp.cuh"
#include "cofactor/runtime/kernel/portable.h"

namespace cofactor::cuda {

// The blocks that hold `count` items at `per_block` each, within CUDA's limit on a grid. Kernels
// loop over what is beyond it.
inline unsigned BlocksFor(Index count, Index per_block) {
  return static_cast<unsigned>(
      std::clamp<Index>((count + per_block - 1) / per_block, 1, INT32_MAX));
}

template <class Body>
__global__ void ForEachKernel(Index count, const __grid_constant__ Body body) {
  const Index threads = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) body(i);
}

// Queues body(i) for every i in [0, count). A failed launch is reported at the end of the run.
template <class Body>
void ForEach(Index count, const Body& body, cudaStream_t stream) {
  constexpr int kThreads = 256;
  ForEachKernel<<<BlocksFor(count, kThreads), kThreads, 0, stream>>>(count, body);
}

}  // namespace cofactor::cuda
