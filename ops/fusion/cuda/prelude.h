// What the source of a fused kernel builds on. Only NVRTC compiles this.
#pragma once

#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/runtime/kernel/failure.h"

namespace cofactor::fusion {

// Items meet global memory in order, and their threads in shared memory. An odd stride there gives
// each thread a bank of its own.

template <class T>
__device__ void StartCopy(const T* from, T* shared) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) >= 4) {
    const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from),
                 "n"(sizeof(T)));
  } else
#endif
    *shared = *from;
}

__device__ inline void WaitForStaging() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncwarp();
}

// The instructions that a thread runs in loops before it asks whether it has to stop.
constexpr int kFuelOfThread = 1 << 21;

// Whether the run is cancelled, or has failed elsewhere. The alarm is in the memory of the host. If
// it is set, the fuel stays spent, so that the loops around this one end too.
__device__ inline bool MustStop(const FailureSink& failures, int& fuel) {
  const bool stops = *static_cast<volatile int*>(failures.alarm) != 0;
  fuel = stops ? 0 : kFuelOfThread;
  return stops;
}

// A loop has too few threads to hide the wait for memory. An address past the end does no harm.
template <class T>
__device__ void PrefetchRow(const T* row, Index step) {
  constexpr int kAhead = 4;
  asm volatile("prefetch.global.L1 [%0];" ::"l"(row + kAhead * step));
}

// The items of one of a block's warps. Threads past the end repeat the last item.
template <int kWarps>
struct Warp {
  __device__ Warp(Index begin, Index end)
      : index(kWarps > 1 ? threadIdx.x / 32 : 0),
        lane(threadIdx.x % 32),
        first(begin + (Index{blockIdx.x} * kWarps + index) * 32),
        count(end - first < 32 ? end - first : 32),
        own(lane < count ? lane : count - 1),
        item(first + own) {}

  // ⌊item / divisor⌋, from ⌈2⁶³ / divisor⌉.
  __device__ Index Quotient(Index reciprocal) const { return __umul64hi(2 * item, reciprocal); }

  // Returns where the thread's item is after WaitForStaging.
  template <int kSize, class T>
  __device__ const T* Stage(const T* all, T* shared) const {
    const T* const from = all + first * kSize;
#pragma unroll 4
    for (unsigned e = lane; e < count * kSize; e += 32)
      StartCopy(from + e, shared + (e + e / kSize * (1 - kSize % 2)));
    return shared + own * (kSize | 1);
  }

  int index, lane;
  Index first;
  int count, own;
  Index item;
};

// Writes kWidth elements of each of a warp's items, which have kSize.
template <int kWidth, int kSize, class T, class Out>
__device__ void WriteChunk(const T* shared, int count, Out* to) {
  __syncwarp();
#pragma unroll 4
  for (unsigned e = threadIdx.x % 32; e < count * kWidth; e += 32)
    to[e + e / kWidth * (kSize - kWidth)] = shared[e + e / kWidth * (1 - kWidth % 2)];
  __syncwarp();
}

}  // namespace cofactor::fusion
