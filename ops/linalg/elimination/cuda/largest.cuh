// Extremes over threads.
#pragma once

#include "cofactor/runtime/cuda/warp.cuh"

namespace cofactor::cuda {

inline constexpr int kLargestInt = 0x7fffffff;  // NVRTC has no <climits>

template <int kLanes>
#if __CUDA_ARCH__ >= 800
inline constexpr bool kReducesAtOnce = 2 * kLanes >= kWarpSize;
#else
inline constexpr bool kReducesAtOnce = false;
#endif

// Over each kLanes neighbouring threads of a warp, all of which must call these.
template <int kLanes>
__device__ int LeastOfLanes(int x) {
  if constexpr (kReducesAtOnce<kLanes> && kLanes == kWarpSize) {
    return __reduce_min_sync(kWholeWarp, x);
  } else if constexpr (kReducesAtOnce<kLanes>) {
    const bool is_low = (threadIdx.y * blockDim.x + threadIdx.x) % kWarpSize < kLanes;
    const int low = __reduce_min_sync(kWholeWarp, is_low ? x : kLargestInt);
    const int high = __reduce_min_sync(kWholeWarp, is_low ? kLargestInt : x);
    return is_low ? low : high;
  } else {
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2) x = min(x, __shfl_xor_sync(kWholeWarp, x, hop));
    return x;
  }
}

// Numbers that are not negative are ordered as their bits are.
template <int kLanes, class T>
__device__ T GreatestOfLanes(T magnitude) {
  if constexpr (kReducesAtOnce<kLanes> && sizeof(T) == sizeof(int)) {
    return __int_as_float(~LeastOfLanes<kLanes>(~__float_as_int(magnitude)));
  } else if constexpr (kReducesAtOnce<kLanes>) {
    // Flipping all bits but the first reverses the order of unsigned numbers, and makes it signed.
    const int high = ~LeastOfLanes<kLanes>(~__double2hiint(magnitude));
    const int low = __double2hiint(magnitude) == high ? __double2loint(magnitude) : 0;
    return __hiloint2double(high, LeastOfLanes<kLanes>(low ^ kLargestInt) ^ kLargestInt);
  } else {
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2)
      magnitude = fmax(magnitude, __shfl_xor_sync(kWholeWarp, magnitude, hop));
    return magnitude;
  }
}

__device__ inline void AtomicMax(float* target, float x) {
  atomicMax(reinterpret_cast<int*>(target), __float_as_int(x));
}
__device__ inline void AtomicMax(double* target, double x) {
  atomicMax(reinterpret_cast<long long*>(target), __double_as_longlong(x));
}

// Raises *target to the greatest `magnitude` of those lanes.
template <int kLanes = kWarpSize, class T>
__device__ void RaiseToGreatest(T* target, T magnitude) {
  magnitude = GreatestOfLanes<kLanes>(magnitude);
  if (threadIdx.x % kLanes == 0) AtomicMax(target, magnitude);
}

}  // namespace cofactor::cuda
