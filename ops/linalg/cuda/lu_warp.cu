// The small tier for Inverse and Solve: a group of kLanes lanes of a warp holds a matrix in its
// registers, kRows rows to a lane, padded with the identity. Rows are never moved. Each knows the
// position that swaps would have taken it to, so the pivots are those of the other tiers.
#include <cuda_pipeline_primitives.h>

#include "cofactor/ops/linalg/cuda/lu_tiers.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

constexpr int kWarpsPerBlock = 2;

// Magnitudes are compared as integers. Even NaN has its place then, so every step finds a row.
__device__ int OrderedMagnitude(float x) { return __float_as_int(x) & INT32_MAX; }
__device__ long long OrderedMagnitude(double x) { return __double_as_longlong(x) & INT64_MAX; }

template <class T, int kLanes, int kRows>
class WarpMatrices {
 public:
  static constexpr int kOrder = kLanes * kRows;
  static constexpr int kGroups = kWarpSize / kLanes;

  // A warp's matrices pass through this. Row r of a lane is rows[r][lane], and the odd stride gives
  // each lane a bank of its own.
  struct Shared {
    T rows[kRows][kWarpSize][kOrder + 1];
    T solution[kGroups][kOrder];
    int positions[kGroups][kOrder];
  };

  __device__ WarpMatrices(const LuProblem& problem, Shared& shared, Index first)
      : p_(problem),
        shared_(shared),
        first_(first),
        count_(static_cast<int>(min(problem.count() - first, Index{kGroups}))) {}

  __device__ void Load() {
    ForEachElement([&](int group, int i, int j, bool inside) {
      T* const slot = &Staged(group, i, j);
      const T* const from = static_cast<const T*>(p_.a) + (first_ + group) * p_.n * p_.n;
      if (inside) {
        __pipeline_memcpy_async(slot, from + (i * p_.n + j), sizeof(T));
      } else {
        *slot = i == j ? 1 : 0;
      }
    });
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    T zero_if_finite = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      position_[r] = OwnRow(r);
#pragma unroll
      for (int j = 0; j < kOrder; ++j) {
        a_[r][j] = shared_.rows[r][threadIdx.x][j];
        zero_if_finite += a_[r][j] * 0;
      }
    }
    const unsigned not_finite = __ballot_sync(kWholeWarp, zero_if_finite != 0);
    info_ = (not_finite >> (group() * kLanes)) % (1ULL << kLanes) != 0 ? kInfoNotFinite : 0;
  }

  // LU, or with kInvert Gauss-Jordan in place. That leaves each row to be divided by its pivot.
  template <bool kInvert>
  __device__ void Eliminate() {
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      if (k >= p_.n) break;
      const int chosen = ChoosePivot(k);
      const int chosen_position = chosen / kWarpSize;
      const auto from_pivot_row = [&](int j) {
        T mine = a_[0][j];
#pragma unroll
        for (int r = 1; r < kRows; ++r) mine = position_[r] == chosen_position ? a_[r][j] : mine;
        return __shfl_sync(kWholeWarp, mine, chosen % kWarpSize);
      };
      const T pivot = from_pivot_row(k);
      if (pivot == 0 && info_ == 0) info_ = k + 1;
      T multiplier[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const bool stays = position_[r] == chosen_position || (!kInvert && position_[r] < k);
        const T quotient = a_[r][k] / pivot;
        multiplier[r] = stays ? 0 : quotient;
      }
#pragma unroll
      for (int j = kInvert ? 0 : k + 1; j < kOrder; ++j) {
        if (j == k) continue;
        const T in_pivot_row = from_pivot_row(j);
#pragma unroll
        for (int r = 0; r < kRows; ++r) a_[r][j] -= multiplier[r] * in_pivot_row;
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const bool is_pivot_row = position_[r] == chosen_position;
        if (is_pivot_row) pivot_[r] = pivot;
        if constexpr (kInvert) {
          a_[r][k] = is_pivot_row ? 1 : -multiplier[r];
        } else if (!is_pivot_row && position_[r] >= k) {
          a_[r][k] = multiplier[r];
        }
        if (position_[r] == k) position_[r] = chosen_position;
        if (is_pivot_row) position_[r] = k;
      }
    }
    if (lane() == 0 && group() < count_) p_.SetInfo(first_ + group(), info_);
  }

  // Row i holds row positions[i] of the inverse, and column j of that lies at positions[j].
  __device__ void StoreInverse() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const T factor = info_ == 0 ? 1 / pivot_[r] : static_cast<T>(NAN);
      shared_.positions[group()][OwnRow(r)] = position_[r];
#pragma unroll
      for (int j = 0; j < kOrder; ++j) shared_.rows[r][threadIdx.x][j] = a_[r][j] * factor;
    }
    __syncwarp();
    ForEachElement([&](int group, int i, int j, bool inside) {
      const int* const positions = shared_.positions[group];
      T* const to = static_cast<T*>(p_.result) + (first_ + group) * p_.n * p_.n;
      if (inside) to[positions[i] * p_.n + j] = Staged(group, i, positions[j]);
    });
  }

  __device__ void SolveColumn(int column) {
    const Index item = first_ + min(group(), count_ - 1);
    const T* const b =
        static_cast<const T*>(p_.b) + p_.batch(item)[LuProblem::kB] * p_.n * p_.k + column;
    T* const solution = shared_.solution[group()];
    T rest[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) rest[r] = OwnRow(r) < p_.n ? b[OwnRow(r) * p_.k] : 0;
#pragma unroll
    for (int j = 0; j < kOrder; ++j) {
      if (j < p_.n) SubstituteOne<false>(j, rest, solution);
    }
    __syncwarp();
#pragma unroll
    for (int j = kOrder - 1; j >= 0; --j) {
      if (j < p_.n) SubstituteOne<true>(j, rest, solution);
    }
    T* const x = static_cast<T*>(p_.result) + item * p_.n * p_.k + column;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int i = OwnRow(r);
      if (i < p_.n && group() < count_)
        x[i * p_.k] = info_ == 0 ? solution[i] : static_cast<T>(NAN);
    }
    __syncwarp();
  }

 private:
  static __device__ int group() { return threadIdx.x / kLanes; }
  static __device__ int lane() { return threadIdx.x % kLanes; }
  static __device__ int OwnRow(int r) { return r * kLanes + lane(); }
  __device__ T& Staged(int group, int i, int j) const {
    return shared_.rows[i / kLanes][group * kLanes + i % kLanes][j];
  }

  // The whole warp walks each padded matrix in turn, so that it meets global memory in order.
  template <class Body>
  __device__ void ForEachElement(Body body) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int start = 0; start < kOrder * kOrder; start += kWarpSize) {
        const unsigned e = start + threadIdx.x;
        const int i = e / kOrder;
        const int j = e % kOrder;
        if (i < kOrder) body(group, i, j, group < count_ && i < p_.n && j < p_.n);
      }
    }
  }

  // position·kWarpSize + lane of the first row, from position k on, with the largest magnitude.
  __device__ int ChoosePivot(int k) const {
    decltype(OrderedMagnitude(T())) magnitude[kRows];
    decltype(OrderedMagnitude(T())) largest = -1;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      magnitude[r] = position_[r] >= k && position_[r] < p_.n ? OrderedMagnitude(a_[r][k]) : -1;
      largest = max(largest, magnitude[r]);
    }
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2)
      largest = max(largest, __shfl_xor_sync(kWholeWarp, largest, hop));
    int first = INT32_MAX;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (magnitude[r] == largest)
        first = min(first, position_[r] * kWarpSize + static_cast<int>(threadIdx.x));
    }
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2)
      first = min(first, __shfl_xor_sync(kWholeWarp, first, hop));
    return first;
  }

  // The row at position j publishes its unknown, and the rows still to come take it out.
  template <bool kUpper>
  __device__ void SubstituteOne(int j, T (&rest)[kRows], T* solution) const {
    T numerator = 1;
    T divisor = 1;
    bool owner = false;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (position_[r] != j) continue;
      numerator = rest[r];
      divisor = pivot_[r];
      owner = true;
    }
    const T unknown = kUpper ? numerator / divisor : numerator;
    if (owner) solution[j] = unknown;
    __syncwarp();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (kUpper ? position_[r] < j : position_[r] > j) rest[r] -= a_[r][j] * solution[j];
    }
  }

  const LuProblem& p_;
  Shared& shared_;
  Index first_;
  int count_;  // of the groups that have a matrix
  T a_[kRows][kOrder];
  T pivot_[kRows] = {};
  int position_[kRows];
  int info_;
};

template <LuTask kTask, class Matrices>
__global__ void __launch_bounds__(kWarpSize* kWarpsPerBlock)
    WarpLuKernel(const __grid_constant__ LuProblem p) {
  __shared__ typename Matrices::Shared shared[kWarpsPerBlock];
  const Index first = (Index{blockIdx.x} * kWarpsPerBlock + threadIdx.y) * Matrices::kGroups;
  if (first >= p.count()) return;
  Matrices matrices(p, shared[threadIdx.y], first);
  matrices.Load();
  matrices.template Eliminate<kTask == LuTask::kInverse>();
  if constexpr (kTask == LuTask::kInverse) {
    matrices.StoreInverse();
  } else {
    for (int column = 0; column < p.k; ++column) matrices.SolveColumn(column);
  }
}

template <class Matrices>
void Launch(const LuProblem& p, cudaStream_t stream) {
  const auto kernel = p.task == LuTask::kInverse ? WarpLuKernel<LuTask::kInverse, Matrices>
                                                 : WarpLuKernel<LuTask::kSolve, Matrices>;
  kernel<<<BlocksFor(p.count(), kWarpsPerBlock * Matrices::kGroups),
           dim3(kWarpSize, kWarpsPerBlock), 0, stream>>>(p);
}

}  // namespace

template <class T>
void LaunchWarpLu(const LuProblem& problem, cudaStream_t stream) {
  if (problem.n <= 16) return Launch<WarpMatrices<T, 8, 2>>(problem, stream);
  Launch<WarpMatrices<T, 16, 2>>(problem, stream);
}

template void LaunchWarpLu<float>(const LuProblem&, cudaStream_t);
template void LaunchWarpLu<double>(const LuProblem&, cudaStream_t);

}  // namespace cofactor::cuda
