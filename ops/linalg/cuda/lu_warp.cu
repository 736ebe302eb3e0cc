// The small tier for Inverse and Solve. Rows are never moved. Each knows the position that swaps
// would have taken it to, so the pivots are those of the other tiers.
#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/cuda/warp_rows.cuh"

namespace cofactor::cuda {
namespace {

template <class T, int kLanes, int kRows>
class WarpLu : WarpRows<T, kLanes, kRows> {
  using Rows = WarpRows<T, kLanes, kRows>;
  using Rows::count, Rows::first, Rows::ForEachElement, Rows::group, Rows::kOrder, Rows::OwnRow,
      Rows::p, Rows::shared, Rows::Staged, Rows::thread;

 public:
  explicit __device__ WarpLu(const Rows& rows) : Rows(rows) {
    Rows::StageInput();
    TakeOwnRows();
#pragma unroll
    for (int r = 0; r < kRows; ++r) place_[r] = OwnRow(r) < p.n ? PlaceAt(OwnRow(r)) : -1;
    info_ = Rows::AllFinite(a_) ? Rows::kNoFailure : kInfoNotFinite;
  }

  // LU, or with kInvert Gauss-Jordan in place, which leaves each row to be divided by its pivot.
  template <bool kInvert>
  __device__ void Eliminate() {
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      if (k >= p.n) break;
      Step<kInvert>(k);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= 0 && pivot_[r] == 0) info_ = min(info_, Position(r) + 1);
    }
    info_ = Rows::SettleInfo(info_);
  }

  // Row i holds row position(i) of the inverse, and column j of that lies at position(j).
  __device__ void StoreInverse() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const T factor =
          info_ == 0 ? scalar::Divisor<T>(pivot_[r]).Divide(1) : scalar::NotANumber<T>();
      shared.permutation[group()][OwnRow(r)] = Position(r);
#pragma unroll
      for (int j = 0; j < kOrder; ++j) Staged(group(), OwnRow(r), j) = a_[r][j] * factor;
    }
    __syncwarp();
    T* const to = static_cast<T*>(p.result) + first * p.n * p.n;
    ForEachElement([&](int group, int i, int j, int n, bool inside) {
      const int* const position = shared.permutation[group];
      if (inside) to[(group * n + position[i]) * n + j] = Staged(group, i, position[j]);
    });
  }

  // With the factors' rows in order, the lane that finds each unknown is known at compile time.
  __device__ void Solve() {
    __syncwarp();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      shared.permutation[group()][Position(r)] = OwnRow(r);
#pragma unroll
      for (int j = 0; j < kOrder; ++j) Staged(group(), Position(r), j) = a_[r][j];
    }
    __syncwarp();
    TakeOwnRows();
    const Index item = first + min(group(), count - 1);
    const T* const b = static_cast<const T*>(p.b) + p.batch(item)[LuProblem::kB] * p.n * p.k;
    T* const x = static_cast<T*>(p.result) + item * p.n * p.k;
    for (int column = 0; column < p.k; ++column) {
      T rest[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        rest[r] = OwnRow(r) < p.n ? b[shared.permutation[group()][OwnRow(r)] * p.k + column] : 0;
      }
      Substitute(rest);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (OwnRow(r) < p.n && group() < count)
          x[OwnRow(r) * p.k + column] = info_ == 0 ? rest[r] : scalar::NotANumber<T>();
      }
    }
  }

 private:
  static __device__ int PlaceAt(int position) { return position * kWarpSize + thread(); }
  __device__ int Position(int r) const {
    return place_[r] >= 0 ? static_cast<unsigned>(place_[r]) / kWarpSize : OwnRow(r);
  }

  __device__ void TakeOwnRows() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int j = 0; j < kOrder; ++j) a_[r][j] = shared.rows[r][thread()][j];
    }
  }

  // The place of the first row, from position k on, with the largest magnitude in column k. NaN
  // counts as largest, so there always is one.
  __device__ int ChoosePivot(int k) const {
    T largest = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= k * kWarpSize) largest = fmax(largest, fabs(a_[r][k]));
    }
    largest = GreatestOfLanes<kLanes>(largest);
    int earliest = INT32_MAX;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= k * kWarpSize && !(fabs(a_[r][k]) < largest))
        earliest = min(earliest, place_[r]);
    }
    return LeastOfLanes<kLanes>(earliest);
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
        if (j >= p.n) continue;
        const T known = __shfl_sync(kWholeWarp, diagonal.Divide(rest[owner]), j, kLanes);
#pragma unroll
        for (int r = 0; r <= owner; ++r) {
          if (OwnRow(r) < j) rest[r] -= a_[r][j] * known;
        }
      }
      rest[owner] = diagonal.Divide(rest[owner]);
    }
  }

  T a_[kRows][kOrder];
  T pivot_[kRows] = {};
  // position·kWarpSize + thread, which orders rows and says who has them; -1 for padding.
  int place_[kRows];
  int info_ = 0;  // until Eliminate ends, the lane's own
};

template <bool kInvert>
struct WarpLuWork {
  template <class T, int kLanes, int kRows>
  static __device__ void Run(const WarpRows<T, kLanes, kRows>& rows) {
    WarpLu<T, kLanes, kRows> lu(rows);
    lu.template Eliminate<kInvert>();
    kInvert ? lu.StoreInverse() : lu.Solve();
  }
};

}  // namespace

template <class T>
void LaunchWarpLu(const LuProblem& problem, cudaStream_t stream) {
  if (problem.task == LuTask::kInverse) return LaunchWarpRows<T, WarpLuWork<true>>(problem, stream);
  LaunchWarpRows<T, WarpLuWork<false>>(problem, stream);
}

template void LaunchWarpLu<float>(const LuProblem&, cudaStream_t);
template void LaunchWarpLu<double>(const LuProblem&, cudaStream_t);

}  // namespace cofactor::cuda
