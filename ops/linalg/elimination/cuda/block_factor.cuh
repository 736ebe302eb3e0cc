// LAPACK's getrf and potrf by a group, on a column-major matrix in shared or global memory.
//
// They take a panel of columns at a time. The group's first kLanes threads factor it in their
// registers, and then all update the columns after it. So a panel costs three barriers, and one
// pass over what is left of the matrix.
#pragma once

#include "cofactor/ops/linalg/elimination/cuda/group.cuh"
#include "cofactor/ops/linalg/elimination/cuda/lane_rows.cuh"

namespace cofactor::cuda {

// The group is kLanes threads, or several whole warps.
template <class T, int kLanes = kWarpSize>
class BlockFactor {
  static constexpr int kPanel = 8;
  static constexpr int kMaxRowsOfLane = kLanes == kWarpSize ? 4 : 2;

 public:
  // Cholesky, and LU by part of a warp, take no more rows than this.
  static constexpr int kMaxRowsInRegisters = kLanes * kMaxRowsOfLane;

  __device__ BlockFactor(T* a, int stride, int m, int n) : a_(a), stride_(stride), m_(m), n_(n) {}

  __device__ void Lu(int* pivots) const {
    for (int k = 0; k < min(m_, n_); k += kPanel) {
      const int steps = min(kPanel, min(m_, n_) - k);
      if (m_ - k > kMaxRowsInRegisters) {
        FactorLongPanel(k, steps, pivots);
      } else if (ThreadGroup::thread() < kLanes) {
        VisitRowsOfLane(k, [&]<int kRows>() { FactorPanel<kRows>(k, steps, pivots); });
      }
      ThreadGroup::Sync();
      for (int other = ThreadGroup::thread(); other < max(k, n_ - kPanel);
           other += ThreadGroup::size())
        FollowPanel(other < k ? other : other + kPanel, k, steps, pivots);
      ThreadGroup::Sync();
      UpdateRest<false>(k);
    }
  }

  // Reads the lower triangle, and spoils the upper one. A pivot that is not positive leaves NaN.
  __device__ void Cholesky() const {
    for (int k = 0; k < n_; k += kPanel) {
      if (ThreadGroup::thread() < kLanes) {
        VisitRowsOfLane(k, [&]<int kRows>() {
          LaneRows<T, kLanes, kRows, kPanel> panel;
          Load(k, panel);
          panel.Cholesky(n_ - k);
          Store(k, panel, [&](int r) { return panel.OwnRow(r); });
        });
      }
      ThreadGroup::Sync();
      UpdateRest<true>(k);
    }
  }

 private:
  __device__ T& at(int i, int j) const { return a_[j * stride_ + i]; }

  template <int kRows = 1, class Visitor>
  __device__ __forceinline__ void VisitRowsOfLane(int k, Visitor visit) const {
    if constexpr (kRows < kMaxRowsOfLane) {
      if (m_ - k > kLanes * kRows) return VisitRowsOfLane<2 * kRows>(k, visit);
    }
    visit.template operator()<kRows>();
  }

  template <class Panel>
  __device__ __forceinline__ void Load(int k, Panel& panel) const {
    panel.ForOwnElements([&](int r, int j, T& x) {
      x = panel.OwnRow(r) < m_ - k && j < n_ - k ? at(k + panel.OwnRow(r), k + j) : T{};
    });
  }

  template <class Panel, class Position>
  __device__ __forceinline__ void Store(int k, Panel& panel, Position position) const {
    __syncwarp();
    panel.ForOwnElements([&](int r, int j, T x) {
      if (panel.OwnRow(r) < m_ - k && j < n_ - k) at(k + position(r), k + j) = x;
    });
  }

  template <int kRows>
  __device__ __forceinline__ void FactorPanel(int k, int steps, int* pivots) const {
    LaneLu<T, kLanes, kRows, kPanel> panel;
    Load(k, panel);
    panel.template Eliminate<Elimination::kFactor>(m_ - k, steps, [&](int step, int row, int, T) {
      if (LaneOfThread<kLanes>() == 0) pivots[k + step] = k + row + 1;
    });
    Store(k, panel, [&](int r) { return panel.Position(r); });
  }

  // In memory, a column at a time.
  __device__ void FactorLongPanel(int first, int steps, int* pivots) const {
    if constexpr (kLanes == kWarpSize) {
#pragma unroll 1
      for (int k = first; k < first + steps; ++k) {
        if (ThreadGroup::thread() < kWarpSize) SwapInPivotRow(k, first, steps, pivots);
        ThreadGroup::Sync();
        const scalar::Divisor<T> divisor(scalar::IsZero(at(k, k)) ? T{1} : at(k, k));
        for (int i = k + 1 + ThreadGroup::thread(); i < m_; i += ThreadGroup::size()) {
          const T multiplier = at(i, k) = divisor.Divide(at(i, k));
          for (int j = k + 1; j < first + steps; ++j)
            at(i, j) = scalar::NegMulAdd(multiplier, at(k, j), at(i, j));
        }
        ThreadGroup::Sync();
      }
    }
  }

  __device__ void SwapInPivotRow(int k, int first, int columns, int* pivots) const {
    scalar::RealOf<T> own = 0;
    int row = k;
    for (int i = k + LaneOfThread<kLanes>(); i < m_; i += kWarpSize) {
      if (scalar::SumOfParts(at(i, k)) > own) row = i;
      own = max(own, scalar::SumOfParts(at(i, k)));
    }
    row = LeastOfLanes<kWarpSize>(own == GreatestOfLanes<kWarpSize>(own) ? row : kLargestInt);
    __syncwarp();
    if (LaneOfThread<kLanes>() == 0) pivots[k] = row + 1;
    if (LaneOfThread<kLanes>() < columns) Swap(k, row, first + LaneOfThread<kLanes>());
  }

  __device__ void Swap(int row, int other, int j) const {
    const T displaced = at(row, j);
    at(row, j) = at(other, j);
    at(other, j) = displaced;
  }

  // Swaps the rows of column j as in the panel at k. After the panel, its rows become those of U.
  __device__ __forceinline__ void FollowPanel(int j, int k, int steps, const int* pivots) const {
#pragma unroll
    for (int r = 0; r < kPanel; ++r) {
      if (r < steps) Swap(k + r, pivots[k + r] - 1, j);
    }
    if (j < k) return;
    T u[kPanel];
#pragma unroll
    for (int r = 0; r < kPanel; ++r) {
      const int i = k + min(r, steps - 1);
      u[r] = at(i, j);
#pragma unroll
      for (int c = 0; c < r; ++c) u[r] = scalar::NegMulAdd(at(i, k + c), u[c], u[r]);
    }
#pragma unroll
    for (int r = 1; r < kPanel; ++r) {
      if (r < steps) at(k + r, j) = u[r];
    }
  }

  // Subtracts L·U, or L·Lᴴ, from what lies below and after the panel at k.
  template <bool kHermitian>
  __device__ __forceinline__ void UpdateRest(int k) const {
    if (k + kPanel >= n_) return;
    int bottom = m_;
#pragma unroll 1
    for (; bottom > k + kPanel + kLanes; bottom -= 2 * kLanes) UpdateRows<kHermitian, 2>(k, bottom);
    if (bottom > k + kPanel) UpdateRows<kHermitian, 1>(k, bottom);
    ThreadGroup::Sync();
  }

  // A lane has kRows of the rows that end at `bottom`, and a warp every few columns.
  template <bool kHermitian, int kRows>
  __device__ __forceinline__ void UpdateRows(int k, int bottom) const {
    const int first = k + kPanel;
    const auto row = [&](int r) { return bottom - (r + 1) * kLanes + LaneOfThread<kLanes>(); };
    T l[kRows][kPanel];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < kPanel; ++c) l[r][c] = at(max(row(r), first), k + c);
    }
#pragma unroll 2
    for (int j = first + ThreadGroup::thread() / kLanes; j < (kHermitian ? bottom : n_);
         j += ThreadGroup::size() / kLanes) {
      T rest[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) rest[r] = row(r) >= first ? at(row(r), j) : T{};
#pragma unroll
      for (int c = 0; c < kPanel; ++c) {
        const T u = kHermitian ? scalar::Conj(at(j, k + c)) : at(k + c, j);
#pragma unroll
        for (int r = 0; r < kRows; ++r) rest[r] = scalar::NegMulAdd(l[r][c], u, rest[r]);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (row(r) >= first) at(row(r), j) = rest[r];
      }
    }
  }

  T* a_;
  int stride_, m_, n_;
};

}  // namespace cofactor::cuda
