#pragma once

#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {

// Numbers that are not negative are ordered as their bits are.
__device__ inline void AtomicMax(float* target, float x) {
  atomicMax(reinterpret_cast<int*>(target), __float_as_int(x));
}
__device__ inline void AtomicMax(double* target, double x) {
  atomicMax(reinterpret_cast<long long*>(target), __double_as_longlong(x));
}

// Raises *target to the greatest `magnitude` of the warp, all of whose threads must call this.
template <class T>
__device__ void RaiseToWarpMax(T* target, T magnitude) {
  for (int hop = 1; hop < kWarpSize; hop *= 2)
    magnitude = max(magnitude, __shfl_xor_sync(kWholeWarp, magnitude, hop));
  if (threadIdx.x % kWarpSize == 0) AtomicMax(target, magnitude);
}

}  // namespace cofactor::cuda
