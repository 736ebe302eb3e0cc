// How the matrices of the small tier get from global memory to LaneRows, and back.
#pragma once

#include "cofactor/ops/linalg/cuda/lane_rows.cuh"
#include "cofactor/ops/linalg/cuda/lu_tiers.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {

template <class T, int kLanes, int kRows>
struct WarpRows {
  static constexpr int kOrder = kLanes * kRows;
  static constexpr int kGroups = kWarpSize / kLanes;

  // A warp's matrices pass through this. Row r of a lane is rows[r][lane], and the odd stride gives
  // each lane a bank of its own.
  struct Shared {
    T rows[kRows][kWarpSize][kOrder + 1];
    int permutation[kGroups][kOrder];
  };

  static __device__ int thread() { return threadIdx.x % kWarpSize; }
  static __device__ int group() { return thread() / kLanes; }
  static __device__ int lane() { return thread() % kLanes; }
  static __device__ int OwnRow(int r) { return r * kLanes + lane(); }
  __device__ bool has_matrix() const { return group() < count; }
  __device__ Index item() const { return first + min(group(), count - 1); }

  __device__ T& Staged(int group, unsigned i, int j) const {
    return shared.rows[i / kLanes][group * kLanes + i % kLanes][j];
  }

  // The whole warp walks each padded matrix in turn, so that it meets global memory in order. With
  // no padding every address is a constant offset.
  template <class Body>
  __device__ void ForEachElement(Body body) const {
    constexpr int kRowsAtOnce = kWarpSize / kOrder;
    static_assert(kRowsAtOnce * kOrder == kWarpSize);
    const auto walk = [&](int n, int groups) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
#pragma unroll
        for (int top = 0; top < kOrder; top += kRowsAtOnce) {
          const int i = top | thread() / kOrder;
          const int j = thread() % kOrder;
          body(group, i, j, n, group < groups && i < n && j < n);
        }
      }
    };
    p.n == kOrder&& count == kGroups ? walk(kOrder, kGroups) : walk(p.n, count);
  }

  __device__ void StageInput() const {
    const T* const from = static_cast<const T*>(p.a) + first * p.n * p.n;
    ForEachElement([&](int group, int i, int j, int n, bool inside) {
      Staged(group, i, j) = inside ? __ldg(from + ((group * n + i) * n + j)) : 0;
    });
    __syncwarp();
  }

  __device__ void StoreStaged() const {
    __syncwarp();
    T* const to = static_cast<T*>(p.result) + first * p.n * p.n;
    ForEachElement([&](int group, int i, int j, int n, bool inside) {
      if (inside) to[(group * n + i) * n + j] = Staged(group, i, j);
    });
  }

  __device__ int SettleInfo(const LaneRows<T, kLanes, kRows>& matrix) const {
    const int info = matrix.Info();
    if (lane() == 0 && has_matrix()) p.SetInfo(item(), info);
    return info;
  }

  const LuProblem& p;
  Shared& shared;
  Index first;
  int count;  // of the groups that have a matrix
};

inline constexpr int kWarpsPerBlock = 2;

// Calls Work::Run(rows) in each warp.
template <class Rows, class Work>
__global__ void __launch_bounds__(kWarpSize* kWarpsPerBlock)
    WarpRowsKernel(const __grid_constant__ LuProblem p) {
  __shared__ typename Rows::Shared shared[kWarpsPerBlock];
  const Index first = (Index{blockIdx.x} * kWarpsPerBlock + threadIdx.y) * Rows::kGroups;
  if (first >= p.count()) return;
  Work::Run(Rows{p, shared[threadIdx.y], first,
                 static_cast<int>(min(p.count() - first, Index{Rows::kGroups}))});
}

template <class T, class Work>
void LaunchWarpRows(const LuProblem& p, cudaStream_t stream) {
  const auto launch = [&]<class Rows>() {
    WarpRowsKernel<Rows, Work><<<BlocksFor(p.count(), kWarpsPerBlock * Rows::kGroups),
                                 dim3(kWarpSize, kWarpsPerBlock), 0, stream>>>(p);
  };
  PaddedWarpOrder(p.n) == 16 ? launch.template operator()<WarpRows<T, 8, 2>>()
                             : launch.template operator()<WarpRows<T, 16, 2>>();
}

}  // namespace cofactor::cuda
