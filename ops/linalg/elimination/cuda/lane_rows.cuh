// A matrix in the registers of kLanes neighbouring lanes of a warp, kRows rows to a lane and
// padded with zeros. Instructions, not memory, bound this work. nvcc and NVRTC both compile it, and
// the whole warp must call each function. The first kLeastOrder steps are known to be taken, so
// they have no branches between them, and overlap.
#pragma once

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/elimination/cuda/largest.cuh"
#include "cofactor/ops/linalg/info.h"

namespace cofactor::cuda {

// The x of one of each kLanes neighbouring lanes, counted modulo kLanes.
template <int kLanes, class T>
__device__ T FromLane(T x, int lane) {
  if constexpr (scalar::kIsComplex<T>) {
    return {FromLane<kLanes>(x.re, lane), FromLane<kLanes>(x.im, lane)};
  } else {
    return __shfl_sync(kWholeWarp, x, lane, kLanes);
  }
}

// Of this thread, in its group of kLanes.
template <int kLanes>
__device__ int LaneOfThread() {
  return threadIdx.x % kLanes;
}

template <class T, int kLanes, int kRows, int kOrder = kLanes * kRows>
struct LaneRows {
  using R = scalar::RealOf<T>;
  using Vector = T[kRows];  // the lane's elements of one

  static __device__ int thread() { return threadIdx.x % kWarpSize; }
  static __device__ int lane() { return LaneOfThread<kLanes>(); }
  static __device__ int OwnRow(int r) { return r * kLanes + lane(); }

  // Calls body(r, j, the lane's element of its row r and column j).
  template <class Body>
  __device__ void ForOwnElements(Body body) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int j = 0; j < kOrder; ++j) body(r, j, a[r][j]);
    }
  }

  __device__ void CheckFinite(R zero_if_finite = 0) {
    ForOwnElements(
        [&](int, int, T x) { zero_if_finite = scalar::AddRealDot(x, T{}, zero_if_finite); });
    if (zero_if_finite != 0) Fail(kInfoNotFinite);
  }

  __device__ void Fail(int info) { failure = min(failure, info); }

  // The first failure that any of the lanes knows of.
  __device__ int Info() const {
    const int lowest = LeastOfLanes<kLanes>(failure);
    return lowest == kLargestInt ? 0 : lowest;
  }

  // Replaces the lower triangle by L, and spoils the upper one.
  template <int kLeastOrder = 0>
  __device__ void Cholesky(int n) {
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      if (k >= kLeastOrder && k >= n) break;
      const R pivot = FromLane<kLanes>(scalar::Re(a[k / kLanes][k]), k);
      if (!(pivot > 0)) Fail(k + 1);
      const scalar::Divisor<R> root(sqrt(pivot));
#pragma unroll
      for (int r = k / kLanes; r < kRows; ++r) {
        if constexpr (scalar::kIsComplex<T>) {
          a[r][k] = {root.Divide(a[r][k].re), OwnRow(r) == k ? 0 : root.Divide(a[r][k].im)};
        } else {
          a[r][k] = root.Divide(a[r][k]);
        }
      }
#pragma unroll
      for (int j = k + 1; j < kOrder; ++j) {
        const T in_row_j = scalar::Conj(FromLane<kLanes>(a[j / kLanes][k], j));
#pragma unroll
        for (int r = j / kLanes; r < kRows; ++r)
          a[r][j] = scalar::NegMulAdd(a[r][k], in_row_j, a[r][j]);
      }
    }
  }

  // Solves with one triangle, whose diagonal is given apart, or is ones if that is null.
  template <bool kUpper>
  __device__ __forceinline__ void Substitute(int n, const T* diagonal, Vector& rest) const {
#pragma unroll
    for (int step = 0; step < kRows; ++step) {
      const int owner = kUpper ? kRows - 1 - step : step;
      const scalar::Divisor<T> divisor(diagonal == nullptr ? T{1} : diagonal[owner]);
      const auto unknown = [&] {
        return diagonal == nullptr ? rest[owner] : divisor.Divide(rest[owner]);
      };
#pragma unroll
      for (int l = 0; l < kLanes; ++l) {
        const int j = owner * kLanes + (kUpper ? kLanes - 1 - l : l);
        if (j >= (kUpper ? n : kOrder)) continue;
        const T known = FromLane<kLanes>(unknown(), j);
#pragma unroll
        for (int r = kUpper ? 0 : owner; r < (kUpper ? owner + 1 : kRows); ++r) {
          if (kUpper ? OwnRow(r) < j : OwnRow(r) > j)
            rest[r] = scalar::NegMulAdd(a[r][j], known, rest[r]);
        }
      }
      rest[owner] = unknown();
    }
  }

  T a[kRows][kOrder];
  int failure = kLargestInt;
};

// kSolve and kFactor are LU, and only the second goes on past a zero pivot. kInvert is Gauss-Jordan
// in place, which leaves each row to be divided by its pivot.
enum class Elimination { kSolve, kFactor, kInvert };

// Rows are never moved. Each knows the position that swaps would have taken it to, so the pivots
// are those of the other tiers.
template <class T, int kLanes, int kRows, int kOrder = kLanes * kRows>
class LaneLu : public LaneRows<T, kLanes, kRows, kOrder> {
  using Rows = LaneRows<T, kLanes, kRows, kOrder>;

 public:
  using Rows::a, Rows::OwnRow, Rows::thread;

  // Takes `steps` steps on m rows, and calls on_pivot(k, the position that is swapped with k, the
  // thread that has it, the pivot).
  template <Elimination kKind, int kLeastOrder = 0, class OnPivot>
  __device__ __forceinline__ void Eliminate(int m, int steps, OnPivot on_pivot) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) place_[r] = OwnRow(r) < m ? PlaceAt(OwnRow(r)) : -1;
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      if (k >= kLeastOrder && k >= steps) break;
      Step<kKind>(k, on_pivot);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= 0 && scalar::IsZero(pivot_[r])) Rows::Fail(Position(r) + 1);
    }
  }

  __device__ int Position(int r) const {
    return place_[r] >= 0 ? static_cast<unsigned>(place_[r]) / kWarpSize : OwnRow(r);
  }
  __device__ T pivot(int r) const { return pivot_[r]; }

 private:
  static __device__ int PlaceAt(int position) { return position * kWarpSize + thread(); }

  // The place of the first row, from position k on, with the largest magnitude in column k. NaN
  // counts as largest, so there always is one.
  __device__ int ChoosePivot(int k) const {
    scalar::RealOf<T> largest = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= k * kWarpSize) largest = fmax(largest, scalar::SumOfParts(a[r][k]));
    }
    largest = GreatestOfLanes<kLanes>(largest);
    int earliest = kLargestInt;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (place_[r] >= k * kWarpSize && !(scalar::SumOfParts(a[r][k]) < largest))
        earliest = min(earliest, place_[r]);
    }
    return LeastOfLanes<kLanes>(earliest);
  }

  template <Elimination kKind, class OnPivot>
  __device__ __forceinline__ void Step(int k, OnPivot& on_pivot) {
    constexpr bool kInvert = kKind == Elimination::kInvert;
    const int chosen = ChoosePivot(k);
    const auto from_pivot_row = [&](int j) {
      T mine = a[0][j];
#pragma unroll
      for (int r = 1; r < kRows; ++r) mine = place_[r] == chosen ? a[r][j] : mine;
      return FromLane<kLanes>(mine, chosen);
    };
    const T pivot = from_pivot_row(k);
    on_pivot(k, static_cast<unsigned>(chosen) / kWarpSize, chosen & (kWarpSize - 1), pivot);
    const scalar::Divisor<T> divisor(
        kKind == Elimination::kFactor && scalar::IsZero(pivot) ? T{1} : pivot);
    T multiplier[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const bool is_pivot_row = place_[r] == chosen;
      const bool changes = !is_pivot_row && (kInvert || place_[r] >= k * kWarpSize);
      multiplier[r] = changes ? divisor.Divide(a[r][k]) : T{};
      if (is_pivot_row) pivot_[r] = a[r][k];
      if (kInvert) a[r][k] = is_pivot_row ? T{1} : scalar::Neg(multiplier[r]);
      if (!kInvert && changes) a[r][k] = multiplier[r];
    }
#pragma unroll
    for (int j = kInvert ? 0 : k + 1; j < kOrder; ++j) {
      if (j == k) continue;
      const T in_pivot_row = from_pivot_row(j);
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        a[r][j] = scalar::NegMulAdd(multiplier[r], in_pivot_row, a[r][j]);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int vacated = (chosen & -kWarpSize) | thread();
      place_[r] =
          place_[r] == chosen ? PlaceAt(k) : (place_[r] == PlaceAt(k) ? vacated : place_[r]);
    }
  }

  T pivot_[kRows] = {};
  // position·kWarpSize + thread, which orders rows and says who has them; -1 for padding.
  int place_[kRows];
};

// The row of B that LAPACK's pivots, which count from 1, bring to `row`.
template <class Pivots>
__device__ int RowBeforeSwaps(int row, int n, const Pivots& pivots) {
  for (int k = n - 1; k >= 0; --k) {
    const int other = min(max(pivots[k], 1), n) - 1;
    row = row == k ? other : (row == other ? k : row);
  }
  return row;
}

}  // namespace cofactor::cuda
