// The tiny tier: a thread for each matrix, in registers. A warp moves its 32 items through shared
// memory, so that its reads and writes of global memory are contiguous.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cofactor/ops/linalg/elimination/cuda/lu_tiers.h"
#include "cofactor/ops/linalg/elimination/lanes/lu_task-inl.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {

// Shared memory for one item of each thread of a warp.
template <class T>
class WarpTile {
 public:
  // An odd stride puts the same element of every item in a bank of its own.
  static COFACTOR_PORTABLE constexpr int Elements(int size) { return kWarpSize * (size | 1); }

  // `count` of the warp's threads have an item, of `size` elements.
  __device__ WarpTile(T* memory, int size, Index first, int count)
      : memory_(memory),
        size_(size),
        first_(first),
        count_(count),
        reciprocal_(size % 2 == 0 && size > 0 ? ((1 << kFractionBits) + size - 1) / size : 0) {}

  __device__ T* mine() const { return memory_ + lane() * (size_ | 1); }

  // The items have arrived after __pipeline_wait_prior() and __syncwarp().
  __device__ void StartLoad(const LuProblem& p, LuProblem::Operand operand,
                            const void* data) const {
    if (p.IsDense(operand)) {
      ForEachElement(static_cast<const T*>(data), [](const T* from, T* slot) {
        __pipeline_memcpy_async(slot, from, sizeof(T));
      });
    } else if (lane() < count_) {
      const T* from = static_cast<const T*>(data) + p.batch(first_ + lane())[operand] * size_;
      for (int e = 0; e < size_; ++e) mine()[e] = from[e];
    }
  }

  __device__ void Store(void* data) const {
    __syncwarp();
    ForEachElement(static_cast<T*>(data), [](T* to, const T* slot) { *to = *slot; });
  }

 private:
  // Enough for e / size to be exact for every element of a tile.
  static constexpr int kFractionBits = 20;

  static __device__ int lane() { return threadIdx.x % kWarpSize; }

  // Calls body(the element in `all`, its slot). The lane and the round are added apart, so that
  // most addresses are at a constant offset from the first.
  template <class Element, class Body>
  __device__ void ForEachElement(Element* all, Body body) const {
    Element* const in_memory = all + first_ * size_ + lane();
    T* const in_tile = memory_ + lane();
    const auto visit = [&](unsigned top) {
      body(in_memory + top, in_tile + top + ((top | lane()) * reciprocal_ >> kFractionBits));
    };
    if (count_ == kWarpSize) {
#pragma unroll
      for (int round = 0; round < size_; ++round) visit(round * kWarpSize);
    } else {
#pragma unroll 1
      for (int top = 0; top + lane() < count_ * size_; top += kWarpSize) visit(top);
    }
  }

  T* memory_;
  int size_;
  Index first_;
  int count_;
  unsigned reciprocal_;  // of the size; 0 if items need no padding
};

// The shared memory of one warp: A's tile, which a result of its size reuses, and then B's.
template <LuTask kTask, class T>
COFACTOR_PORTABLE int ThreadLuElements(int n, int k) {
  return WarpTile<T>::Elements(n * n) +
         (HasRightHandSide(kTask) ? WarpTile<T>::Elements(n * k) : 0);
}

// Works on the thread's item in the two tiles, and leaves its result there.
template <LuTask kTask, int kOrder, class T>
__device__ __forceinline__ void ComputeItem(const LuProblem& p, Index item, T* a_shared,
                                            T* b_shared) {
  using R = scalar::RealOf<T>;
  T a[kOrder * kOrder];
  R pivots[kOrder];
  T column[kOrder];
  R exponents[kOrder];
  T scalars[2];
#pragma unroll
  for (int e = 0; e < kOrder * kOrder; ++e) a[e] = a_shared[e];
  if constexpr (kTask == LuTask::kLuSolve) {
    const Index given = p.batch(item)[LuProblem::kPivots];
    bool valid = true;
#pragma unroll
    for (int i = 0; i < kOrder; ++i) pivots[i] = p.GivenPivot(given, i, valid);
    if (!valid) p.failures.Report(item, kPivotOutOfRange);
  }
  scalar::View<T> b = {b_shared, p.k, 1};
  if (kTask == LuTask::kTriangularSolve && p.options.rhs_transposed) b = {b_shared, 1, kOrder};
  if constexpr (kTask == LuTask::kCofactor) b = {a_shared, kOrder};
  if constexpr (kTask == LuTask::kDeterminant) b = {scalars, 2};

  const R info = scalar::RunLuTask<kTask, T>(
      {kOrder, kOrder, p.k, {a, kOrder}, b, pivots, column, exponents}, p.options);

  p.SetInfo(item, static_cast<int>(info));
  if constexpr (ReplacesMatrix(kTask)) {
#pragma unroll
    for (int e = 0; e < kOrder * kOrder; ++e) a_shared[e] = a[e];
  }
  if constexpr (kTask == LuTask::kFactor) {
#pragma unroll
    for (int i = 0; i < kOrder; ++i)
      static_cast<int*>(p.second_result)[item * kOrder + i] = static_cast<int>(pivots[i]) + 1;
  }
  if constexpr (kTask == LuTask::kDeterminant) {
    static_cast<T*>(p.result)[item] = scalars[0];
    if (p.options.logarithm) static_cast<R*>(p.second_result)[item] = scalar::Re(scalars[1]);
  }
}

// Blocks are kWarpSize × warps.
template <LuTask kTask, int kOrder, class T>
__global__ void ThreadLuKernel(const __grid_constant__ LuProblem p) {
  extern __shared__ double2 shared_words[];
  T* const memory =
      reinterpret_cast<T*>(shared_words) + threadIdx.y * ThreadLuElements<kTask, T>(kOrder, p.k);
  const Index first = (Index{blockIdx.x} * blockDim.y + threadIdx.y) * kWarpSize;
  if (first >= p.count()) return;
  const int count = static_cast<int>(min(p.count() - first, Index{kWarpSize}));
  const WarpTile<T> a(memory, kOrder * kOrder, first, count);
  const WarpTile<T> b(memory + WarpTile<T>::Elements(kOrder * kOrder), kOrder * p.k, first, count);
  a.StartLoad(p, LuProblem::kA, p.a);
  if constexpr (HasRightHandSide(kTask)) b.StartLoad(p, LuProblem::kB, p.b);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncwarp();
  if (static_cast<int>(threadIdx.x) < count)
    ComputeItem<kTask, kOrder>(p, first + threadIdx.x, a.mine(), b.mine());
  if constexpr (kTask != LuTask::kDeterminant) (HasRightHandSide(kTask) ? b : a).Store(p.result);
}

template <LuTask kTask, class T, int kOrder>
void LaunchForOrder(const LuProblem& p, cudaStream_t stream) {
  if constexpr (kOrder > 1) {
    if (p.n < kOrder) return LaunchForOrder<kTask, T, kOrder - 1>(p, stream);
  }
  // Blocks of tiny matrices must be large, or starting them takes longer than running them.
  constexpr int kSharedBytesPerBlock = 18 << 10;
  const int warp_bytes = ThreadLuElements<kTask, T>(kOrder, p.k) * static_cast<int>(sizeof(T));
  const int warps = std::clamp(kSharedBytesPerBlock / warp_bytes, 1, 8);
  ThreadLuKernel<kTask, kOrder, T><<<BlocksFor(p.count(), warps * kWarpSize),
                                     dim3(kWarpSize, warps), warps * warp_bytes, stream>>>(p);
}

template <class T>
void LaunchThreadLu(const LuProblem& problem, cudaStream_t stream) {
  VisitTask(problem.task, [&]<LuTask kTask>() {
    LaunchForOrder<kTask, scalar::Number<T>, MaxThreadOrder<T>(kTask)>(problem, stream);
  });
}

}  // namespace cofactor::cuda
