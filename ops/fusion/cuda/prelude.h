// What the source of a fused kernel builds on. Only NVRTC compiles this.
#pragma once

#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/runtime/failure.h"

namespace cofactor::fusion {

// The items of one warp, on their way through shared memory so that it meets global memory in
// order. An odd stride gives each thread a bank of its own.
template <class T, int kSize>
struct StagedItems {
  static constexpr int kStride = kSize | 1;

  template <class Body>
  static __device__ void ForEachElement(int count, Body body) {
#pragma unroll 8
    for (unsigned e = threadIdx.x; e < count * kSize; e += 32)
      body(e, e + e / kSize * (kStride - kSize));
  }

  __device__ void Load(const T* from, int count) {
    ForEachElement(count, [&](unsigned e, unsigned at) { elements[at] = from[e]; });
  }
  __device__ void Store(T* to, int count) const {
    ForEachElement(count, [&](unsigned e, unsigned at) { to[e] = elements[at]; });
  }
  __device__ T* Item(int i) { return elements + i * kStride; }

  T elements[32 * kStride];
};

}  // namespace cofactor::fusion
