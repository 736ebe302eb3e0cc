// The threads that work on one matrix: part of a warp, a warp, or a whole block. A block has
// blockDim.y groups. Those of one warp keep step, so nothing may synchronise conditionally on data.
#pragma once

#include "cofactor/ops/linalg/elimination/cuda/group_sizes.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {

struct ThreadGroup {
  static __device__ int thread() { return threadIdx.x; }
  static __device__ int size() { return blockDim.x; }
  static __device__ void Sync(int size = blockDim.x) {
    size > kWarpSize ? __syncthreads() : __syncwarp();
  }

  // Neighbouring threads take neighbouring columns.
  template <class Body>
  static __device__ void ForEachElement(int m, int n, Body body) {
    if (n == 0) return;
    const int down = size() / n;
    const int across = size() % n;
    int i = thread() / n;
    int j = thread() % n;
    // With their number known, the loads of several rounds are under way at once.
#pragma unroll 4
    for (int round = m * n / size(); round > 0; --round) {
      body(i, j);
      j += across;
      i += j < n ? down : down + 1;
      j -= j < n ? 0 : n;
    }
    if (i < m) body(i, j);
  }

  template <class T>
  static __device__ void Prefetch(const T* elements, int count) {
    constexpr int kSector = 32 / sizeof(T);
#pragma unroll 1
    for (int e = thread() * kSector; e < count; e += size() * kSector)
      asm volatile("prefetch.global.L1 [%0];" ::"l"(elements + e));
  }

  // Calls body(item, the group's shared memory) for the group's items.
  template <class Body>
  static __device__ void ForEachItem(Index count, int bytes_per_group, Body body) {
    extern __shared__ double2 shared_words[];
    char* const memory = reinterpret_cast<char*>(shared_words) + threadIdx.y * bytes_per_group;
    for (Index item = Index{blockIdx.x} * blockDim.y + threadIdx.y; item < count;
         item += Index{gridDim.x} * blockDim.y) {
      body(item, memory);
      Sync();
    }
  }
};

// Queues kernel(arguments..., bytes for each group).
template <class... Parameters>
void LaunchGroups(void (*kernel)(Parameters...), Index count, int group_size, Index group_bytes,
                  int max_shared_bytes, cudaStream_t stream, const auto&... arguments) {
  constexpr int kBytesPerBlock = 32 << 10;
  const auto bytes = static_cast<int>(PaddedGroupBytes(group_bytes));
  const int groups = group_size > kWarpSize ? 1
                                            : std::clamp(kBytesPerBlock / bytes, 1,
                                                         kThreadsPerBlockOfGroups / group_size);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes);
  kernel<<<BlocksFor(count, groups), dim3(group_size, groups), groups * bytes, stream>>>(
      arguments..., bytes);
}

}  // namespace cofactor::cuda
