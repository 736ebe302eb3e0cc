// The small tier for Inverse and Solve: a group of kLanes lanes of a warp holds a matrix in its
// registers, kRows rows to a lane, padded with zeros. Rows are never moved. Each knows the position
// that swaps would have taken it to, so the pivots are those of the other tiers. Instructions, not
// memory, bound these kernels.
#include "cofactor/ops/linalg/cuda/lu_tiers.h"
#include "cofactor/ops/linalg/lanes/lane-inl.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

constexpr int kWarpsPerBlock = 2;

template <class T, int kLanes, int kRows>
class WarpMatrices {
 public:
  static constexpr int kOrder = kLanes * kRows;
  static constexpr int kGroups = kWarpSize / kLanes;

  // A warp's matrices pass through this. Row r of a lane is rows[r][lane], and the odd stride gives
  // each lane a bank of its own.
  struct Shared {
    T rows[kRows][kWarpSize][kOrder + 1];
    int permutation[kGroups][kOrder];
  };

  __device__ WarpMatrices(const LuProblem& problem, Shared& shared, Index first)
      : p_(problem),
        shared_(shared),
        first_(first),
        count_(static_cast<int>(min(problem.count() - first, Index{kGroups}))) {}

  __device__ void Load() {
    const T* const from = static_cast<const T*>(p_.a) + first_ * p_.n * p_.n;
    ForEachElement([&](int group, int i, int j, int n, bool inside) {
      Staged(group, i, j) = inside ? __ldg(from + ((group * n + i) * n + j)) : 0;
    });
    TakeOwnRows();
    T zero_if_finite = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      place_[r] = OwnRow(r) < p_.n ? PlaceAt(OwnRow(r)) : -1;
#pragma unroll
      for (int j = 0; j < kOrder; ++j) zero_if_finite += a_[r][j] * 0;
    }
    info_ = zero_if_finite == 0 ? INT32_MAX : kInfoNotFinite;
  }

  // LU, or with kInvert Gauss-Jordan in place, which leaves each row to be divided by its pivot.
  template <bool kInvert>
  __device__ void Eliminate() {
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      if (k >= p_.n) break;
      Step<kInvert>(k);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= 0 && pivot_[r] == 0) info_ = min(info_, Position(r) + 1);
    }
    info_ = GroupMin(info_);
    if (info_ == INT32_MAX) info_ = 0;
    if (lane() == 0 && group() < count_) p_.SetInfo(first_ + group(), info_);
  }

  // Row i holds row position(i) of the inverse, and column j of that lies at position(j).
  __device__ void StoreInverse() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const T factor =
          info_ == 0 ? scalar::Divisor<T>(pivot_[r]).Divide(1) : scalar::NotANumber<T>();
      shared_.permutation[group()][OwnRow(r)] = Position(r);
#pragma unroll
      for (int j = 0; j < kOrder; ++j) Staged(group(), OwnRow(r), j) = a_[r][j] * factor;
    }
    __syncwarp();
    T* const to = static_cast<T*>(p_.result) + first_ * p_.n * p_.n;
    ForEachElement([&](int group, int i, int j, int n, bool inside) {
      const int* const position = shared_.permutation[group];
      if (inside) to[(group * n + position[i]) * n + j] = Staged(group, i, position[j]);
    });
  }

  // With the factors' rows in order, the lane that finds each unknown is known at compile time.
  __device__ void Solve() {
    __syncwarp();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      shared_.permutation[group()][Position(r)] = OwnRow(r);
#pragma unroll
      for (int j = 0; j < kOrder; ++j) Staged(group(), Position(r), j) = a_[r][j];
    }
    TakeOwnRows();
    const Index item = first_ + min(group(), count_ - 1);
    const T* const b = static_cast<const T*>(p_.b) + p_.batch(item)[LuProblem::kB] * p_.n * p_.k;
    T* const x = static_cast<T*>(p_.result) + item * p_.n * p_.k;
    for (int column = 0; column < p_.k; ++column) {
      T rest[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        rest[r] = OwnRow(r) < p_.n ? b[shared_.permutation[group()][OwnRow(r)] * p_.k + column] : 0;
      }
      Substitute(rest);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (OwnRow(r) < p_.n && group() < count_)
          x[OwnRow(r) * p_.k + column] = info_ == 0 ? rest[r] : scalar::NotANumber<T>();
      }
    }
  }

 private:
  static __device__ int thread() { return threadIdx.x % kWarpSize; }
  static __device__ int group() { return thread() / kLanes; }
  static __device__ int lane() { return thread() % kLanes; }
  static __device__ int OwnRow(int r) { return r * kLanes + lane(); }
  static __device__ int PlaceAt(int position) { return position * kWarpSize + thread(); }
  __device__ int Position(int r) const {
    return place_[r] >= 0 ? static_cast<unsigned>(place_[r]) / kWarpSize : OwnRow(r);
  }

  __device__ T& Staged(int group, unsigned i, int j) const {
    return shared_.rows[i / kLanes][group * kLanes + i % kLanes][j];
  }

  __device__ void TakeOwnRows() {
    __syncwarp();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int j = 0; j < kOrder; ++j) a_[r][j] = shared_.rows[r][thread()][j];
    }
  }

  // The whole warp walks each padded matrix in turn, so that it meets global memory in order. With
  // no padding every address is a constant offset.
  template <class Body>
  __device__ void ForEachElement(Body body) const {
    constexpr int kRowsAtOnce = kWarpSize / kOrder;
    static_assert(kRowsAtOnce * kOrder == kWarpSize);
    const auto walk = [&](int n, int count) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
#pragma unroll
        for (int top = 0; top < kOrder; top += kRowsAtOnce) {
          const int i = top | thread() / kOrder;
          const int j = thread() % kOrder;
          body(group, i, j, n, group < count && i < n && j < n);
        }
      }
    };
    p_.n == kOrder&& count_ == kGroups ? walk(kOrder, kGroups) : walk(p_.n, count_);
  }

  static __device__ int GroupMin(int x) {
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2) x = min(x, __shfl_xor_sync(kWholeWarp, x, hop));
    return x;
  }

  // The place of the first row, from position k on, with the largest magnitude in column k. NaN
  // counts as largest, so there always is one.
  __device__ int ChoosePivot(int k) const {
    T largest = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= k * kWarpSize) largest = fmax(largest, fabs(a_[r][k]));
    }
#pragma unroll
    for (int hop = 1; hop < kLanes; hop *= 2)
      largest = fmax(largest, __shfl_xor_sync(kWholeWarp, largest, hop));
    int first = INT32_MAX;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= k * kWarpSize && !(fabs(a_[r][k]) < largest)) first = min(first, place_[r]);
    }
    return GroupMin(first);
  }

  template <bool kInvert>
  __device__ __forceinline__ void Step(int k) {
    const int chosen = ChoosePivot(k);
    const auto from_pivot_row = [&](int j) {
      T mine = a_[0][j];
#pragma unroll
      for (int r = 1; r < kRows; ++r) mine = place_[r] == chosen ? a_[r][j] : mine;
      return __shfl_sync(kWholeWarp, mine, chosen);  // which reads only the lane in a place
    };
    const scalar::Divisor<T> pivot(from_pivot_row(k));
    T multiplier[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const bool is_pivot_row = place_[r] == chosen;
      const bool changes = !is_pivot_row && (kInvert || place_[r] >= k * kWarpSize);
      multiplier[r] = changes ? pivot.Divide(a_[r][k]) : 0;
      if (is_pivot_row) pivot_[r] = a_[r][k];
      if (kInvert) a_[r][k] = is_pivot_row ? 1 : -multiplier[r];
      if (!kInvert && changes) a_[r][k] = multiplier[r];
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
      const int vacated = (chosen & -kWarpSize) | thread();
      place_[r] =
          place_[r] == chosen ? PlaceAt(k) : (place_[r] == PlaceAt(k) ? vacated : place_[r]);
    }
  }

  // Replaces P·b by x, with the rows in order.
  __device__ void Substitute(T (&rest)[kRows]) const {
#pragma unroll
    for (int j = 0; j < kOrder; ++j) {
      const T known = __shfl_sync(kWholeWarp, rest[j / kLanes], j, kLanes);
#pragma unroll
      for (int r = j / kLanes; r < kRows; ++r) {
        if (OwnRow(r) > j) rest[r] -= a_[r][j] * known;
      }
    }
#pragma unroll
    for (int owner = kRows - 1; owner >= 0; --owner) {
      const scalar::Divisor<T> diagonal(Staged(group(), OwnRow(owner), OwnRow(owner)));
#pragma unroll
      for (int j = (owner + 1) * kLanes - 1; j >= owner * kLanes; --j) {
        if (j >= p_.n) continue;
        const T known = __shfl_sync(kWholeWarp, diagonal.Divide(rest[owner]), j, kLanes);
#pragma unroll
        for (int r = 0; r <= owner; ++r) {
          if (OwnRow(r) < j) rest[r] -= a_[r][j] * known;
        }
      }
      rest[owner] = diagonal.Divide(rest[owner]);
    }
  }

  const LuProblem& p_;
  Shared& shared_;
  Index first_;
  int count_;  // of the groups that have a matrix
  T a_[kRows][kOrder];
  T pivot_[kRows] = {};
  // position·kWarpSize + thread, which orders rows and says who has them; -1 for padding.
  int place_[kRows];
  int info_ = 0;  // until Eliminate ends, a lane's own, and INT32_MAX for success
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
  kTask == LuTask::kInverse ? matrices.StoreInverse() : matrices.Solve();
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
