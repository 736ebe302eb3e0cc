#pragma once

#include "cofactor/ops/lanes/lane-inl.h"
#include "cofactor/runtime/cuda/warp.cuh"

namespace cofactor::cuda {

// A Subgroup, as thread_group-inl.h has it, of neighbouring threads along x. Those of a warp need
// not keep step.
template <int kLanes>
struct LaneSubgroup {
  static __device__ int first() { return threadIdx.x % kLanes; }
  static COFACTOR_PORTABLE constexpr int size() { return kLanes; }
  static __device__ void Sync() { __syncwarp(Lanes()); }

  template <class R>
  static __device__ R Greatest(R own) {
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2) own = max(own, __shfl_xor_sync(Lanes(), own, hop));
    return own;
  }

  template <class R>
  static __device__ R Sum(R own) {
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2) own += __shfl_xor_sync(Lanes(), own, hop);
    return own;
  }
  template <class R>
  static __device__ scalar::Complex<R> Sum(scalar::Complex<R> own) {
    return {Sum(own.re), Sum(own.im)};
  }

 private:
  static __device__ unsigned Lanes() {
    return kWholeWarp >> (kWarpSize - kLanes) << (threadIdx.x % kWarpSize / kLanes * kLanes);
  }
};

}  // namespace cofactor::cuda
