// How the matrices of the small tier get from global memory to LaneRows, and back.
#pragma once

#include "cofactor/ops/linalg/elimination/cuda/lane_rows.cuh"
#include "cofactor/ops/linalg/elimination/cuda/lu_tiers.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {

// For memory that the kernel does not write, so the load may be moved ahead of stores.
template <class T>
__device__ T LoadInput(const T* from) {
  if constexpr (scalar::kIsComplex<T>) {
    return {__ldg(&from->re), __ldg(&from->im)};
  } else {
    return __ldg(from);
  }
}

// The order of the kernel that takes a matrix of order n.
template <class T>
constexpr int PaddedOrder(int n) {
  if (scalar::kIsComplex<T> && n <= 8) return 8;
  if (n <= 16) return n <= 12 ? 12 : 16;
  return n <= 24 && sizeof(T) < 16 ? 24 : 32;
}

template <class T, int kLanes, int kRows>
struct WarpRows {
  using Matrix = LaneRows<T, kLanes, kRows>;
  static constexpr int kOrder = kLanes * kRows;
  static constexpr int kLeastOrder = [] {
    int n = 1;
    while (PaddedOrder<T>(n) < kOrder) ++n;
    return n;
  }();
  static constexpr int kGroups = kWarpSize / kLanes;

  // A warp's matrices pass through this. Row r of a lane is rows[r][lane], and the odd stride gives
  // each lane a bank of its own.
  struct Shared {
    T rows[kRows][kWarpSize][kOrder + 1];
    int permutation[kGroups][kOrder];
  };

  static __device__ int group() { return Matrix::thread() / kLanes; }
  __device__ bool has_matrix() const { return group() < count; }
  __device__ Index item() const { return first + min(group(), count - 1); }

  __device__ T& Staged(int group, unsigned i, int j) const {
    return shared.rows[i / kLanes][group * kLanes + i % kLanes][j];
  }

  // One of a group's padded matrix, in column j.
  struct Element {
    int group, j;
    bool inside;
    T& staged;
  };

  // Calls body(the Element, its address in `all`). The whole warp walks each padded matrix in turn,
  // so that it meets global memory in order. With no padding, the thread's part of an address is
  // added apart, so that the rest is a constant offset.
  template <class U, class Body>
  __device__ void ForEachElement(U* all, Body body) const {
    U* const matrices = all + first * p.n * p.n;
    const unsigned thread = Matrix::thread();
    const auto walk = [&](int n, int groups, bool is_dense) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
#pragma unroll
        for (int top = 0; top < kOrder * kOrder; top += kWarpSize) {
          const int i = (top | thread) / kOrder;
          const int j = (top | thread) % kOrder;
          if (i >= kOrder) continue;
          T& staged =
              kWarpSize % kOrder == 0
                  ? (&Staged(0, thread / kOrder,
                             thread % kOrder))[&Staged(group, top / kOrder, 0) - &Staged(0, 0, 0)]
                  : Staged(group, i, j);
          body(Element{group, j, group < groups && i < n && j < n, staged},
               is_dense ? matrices + thread + (group * n * n + top)
                        : matrices + ((group * n + i) * n + j));
        }
      }
    };
    const bool is_dense = p.n == kOrder && count == kGroups;
    is_dense ? walk(kOrder, kGroups, true) : walk(p.n, count, false);
  }

  __device__ void StageInput() const {
    ForEachElement(static_cast<const T*>(p.a), [](const Element& e, const T* from) {
      e.staged = e.inside ? LoadInput(from) : T{};
    });
    __syncwarp();
  }

  __device__ void StoreStaged() const {
    __syncwarp();
    ForEachElement(static_cast<T*>(p.result), [](const Element& e, T* to) {
      if (e.inside) *to = e.staged;
    });
  }

  __device__ int SettleInfo(const Matrix& matrix) const {
    const int info = matrix.Info();
    if (Matrix::lane() == 0 && has_matrix()) p.SetInfo(item(), info);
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

// Pads to the next order that has a kernel.
template <class Element, class Work, int kMaxOrder = 32>
void LaunchWarpRows(const LuProblem& p, int order, cudaStream_t stream) {
  using T = scalar::Number<Element>;
  const auto launch_if_needed = [&]<int kLanes, int kRows>() {
    using Rows = WarpRows<T, kLanes, kRows>;
    if constexpr (Rows::kOrder <= kMaxOrder && PaddedOrder<T>(Rows::kOrder) == Rows::kOrder) {
      if (PaddedOrder<T>(order) != Rows::kOrder) return;
      WarpRowsKernel<Rows, Work><<<BlocksFor(p.count(), kWarpsPerBlock * Rows::kGroups),
                                   dim3(kWarpSize, kWarpsPerBlock), 0, stream>>>(p);
    }
  };
  constexpr int kRowsOfWidest = sizeof(T) < 16 ? 2 : 1;
  launch_if_needed.template operator()<4, 2>();
  launch_if_needed.template operator()<4, 3>();
  launch_if_needed.template operator()<8, 2>();
  launch_if_needed.template operator()<8, 3>();
  launch_if_needed.template operator()<32 / kRowsOfWidest, kRowsOfWidest>();
}

}  // namespace cofactor::cuda
