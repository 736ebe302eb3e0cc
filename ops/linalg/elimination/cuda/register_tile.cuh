// Gauss-Jordan elimination on a square matrix that a group holds in its registers, padded with
// zeros.
//
// The threads form a grid. Each has kRows neighbouring rows, and every kGridColumns-th column, so a
// step costs it kRows + kColumns reads of shared memory for kRows·kColumns multiplications. After
// every kGridColumns steps the columns rotate: the pivot is then always in the first, and the steps
// need not be unrolled.
//
// Rows are never moved. Each knows the position that swaps would have taken it to, so the pivots
// are those of the other tiers. Every warp finds them for itself, with a lane for each few rows.
#pragma once

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/elimination/cuda/group.cuh"
#include "cofactor/ops/linalg/elimination/cuda/largest.cuh"
#include "cofactor/ops/linalg/info.h"

namespace cofactor::cuda {

template <class T, int kOrder, int kGridRows, int kGridColumns>
class RegisterTile {
  using R = scalar::RealOf<T>;
  static constexpr int kRows = kOrder / kGridRows;
  static constexpr int kColumns = kOrder / kGridColumns;
  // Between the multipliers of one grid row and the next, so that wide ones lie in other banks.
  static constexpr int kGap = sizeof(T) > 4 && kRows * sizeof(T) % 32 == 0 ? 16 / sizeof(T) : 0;

 public:
  static constexpr int kMaxOrder = kOrder;
  static constexpr int kThreads = kGridRows * kGridColumns;
  static constexpr int kLanes = kThreads < kWarpSize ? kThreads : kWarpSize;
  static constexpr int kMaxThreadsPerBlock = std::max(kThreads, kThreadsPerBlockOfGroups);

  struct alignas(16) RowPart {
    T at[kColumns];
  };
  struct alignas(16) Shared {
    T column[2][kOrder];  // of even and odd steps, so that one barrier is enough
    T multipliers[kThreads / kLanes][kOrder + kGridRows * kGap];
    RowPart pivot_row[kGridColumns];
  };

  __device__ RegisterTile(const T* matrix, int n, Shared& shared) : n_(n), shared_(shared) {
    const T* const own = matrix + (FirstRow() * n + GridColumn());
    ForOwnElements([&](int r, int c) {
      const bool inside = r < n - FirstRow() && c * kGridColumns < n - GridColumn();
      a_[r][c] = inside ? own[r * n + c * kGridColumns] : T{};
    });
    ForSearchedRows([&](int s, int i) { places_[s] = i < n ? i * int{kPlaces} + i : -1; });
  }

  // Into a dense row-major matrix in shared memory. Returns `info`. A spent column
  // takes that of the identity on which the same steps are carried out, and rows are divided by
  // their pivots only at the end.
  __device__ int Invert(T* inverse, T* pivot_of_row, int* row_at, int* position_of) {
    int info = AllFinite() ? 0 : kInfoNotFinite;
    ForEachColumn([&](int k, const T* column) {
      const int row = ChoosePivot(k, column);
      const T pivot = column[row];
      if (info == 0 && scalar::IsZero(pivot)) info = k + 1;
      const scalar::Divisor<T> divisor(pivot);
      ForSearchedRows(
          [&](int /*s*/, int i) { multiplier(i) = i == row ? T{} : divisor.Divide(column[i]); });
      if (ThreadGroup::thread() == 0) row_at[k] = row, pivot_of_row[row] = pivot;
      SubtractPivotRow(row, HasColumn(k));
    });
    ThreadGroup::Sync(kThreads);
    for (int k = ThreadGroup::thread(); k < n_; k += kThreads) {
      T& pivot = pivot_of_row[row_at[k]];
      pivot = info == 0 ? scalar::Splat<T>(1) / pivot : scalar::NotANumber<T>();
      position_of[row_at[k]] = k;
    }
    ThreadGroup::Sync(kThreads);
    // Row i holds row position(i) of the inverse, and column j of that lies at position(j).
    const int turns = (n_ + kGridColumns - 1) / kGridColumns;
    int targets[kColumns];
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const int j = (c + turns) % kColumns * kGridColumns + GridColumn();
      targets[c] = j < n_ ? row_at[j] : -1;
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (FirstRow() + r >= n_) break;
      T* const row = inverse + position_of[FirstRow() + r] * n_;
      const T reciprocal = pivot_of_row[FirstRow() + r];
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        if (targets[c] >= 0) row[targets[c]] = a_[r][c] * reciprocal;
      }
    }
    ThreadGroup::Sync(kThreads);
    return info;
  }

 private:
  static constexpr int kSearched = (kOrder + kLanes - 1) / kLanes;
  static constexpr unsigned kPlaces = 256;

  static __device__ int FirstRow() { return threadIdx.x % kGridRows * kRows; }
  static __device__ int GridColumn() { return threadIdx.x / kGridRows; }
  static __device__ int Warp() { return kThreads > kLanes ? threadIdx.x / kLanes : 0; }
  static __device__ bool HasColumn(unsigned k) { return k % kGridColumns == GridColumn(); }
  __device__ T& multiplier(unsigned i) const {
    return shared_.multipliers[Warp()][i + i / kRows * kGap];
  }

  template <class Body>
  static __device__ void ForOwnElements(Body body) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c) body(r, c);
    }
  }

  // Calls body(s, i) for the lane's s-th row, which is row i.
  template <class Body>
  static __device__ void ForSearchedRows(Body body) {
#pragma unroll
    for (int s = 0; s < kSearched; ++s) {
      const int i = s * kLanes + threadIdx.x % kLanes;
      if ((s + 1) * kLanes <= kOrder || i < kOrder) body(s, i);
    }
  }

  __device__ bool AllFinite() const {
    R zero_if_finite = 0;
    ForOwnElements(
        [&](int r, int c) { zero_if_finite = scalar::AddRealDot(a_[r][c], T{}, zero_if_finite); });
    if constexpr (kThreads > kLanes) return __syncthreads_and(zero_if_finite == 0);
    return LeastOfLanes<kLanes>(zero_if_finite == 0 ? 1 : 0) == 1;
  }

  // Calls step(k, column k in shared memory). The column is then zero in the tile.
  template <class Step>
  __device__ void ForEachColumn(Step step) {
    for (int first = 0; first < n_; first += kGridColumns) {
#pragma unroll 1
      for (int k = first; k < min(n_, first + kGridColumns); ++k) {
        T* const column = shared_.column[k & 1];
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          if (HasColumn(k)) column[FirstRow() + r] = a_[r][0];
          if (HasColumn(k)) a_[r][0] = T{};
        }
        ThreadGroup::Sync(kThreads);
        step(k, column);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const T spent = a_[r][0];
#pragma unroll
        for (int c = 1; c < kColumns; ++c) a_[r][c - 1] = a_[r][c];
        a_[r][kColumns - 1] = spent;
      }
    }
  }

  // Finds the first row, from position k on, with the largest magnitude, swaps it to position k,
  // and returns it. NaN counts as largest, so there always is one.
  __device__ unsigned ChoosePivot(int k, const T* column) {
    const int here = k * kPlaces;
    R magnitudes[kSearched];
    R largest = 0;
    ForSearchedRows([&](int s, int i) {
      magnitudes[s] = fmin(scalar::SumOfParts(column[i]), scalar::Infinity<R>());
      if (places_[s] >= here) largest = fmax(largest, magnitudes[s]);
    });
    largest = GreatestOfLanes<kLanes>(largest);
    int chosen = INT32_MAX;
    ForSearchedRows([&](int s, int /*i*/) {
      if (places_[s] >= here && magnitudes[s] == largest) chosen = min(chosen, places_[s]);
    });
    chosen = LeastOfLanes<kLanes>(chosen);
    ForSearchedRows([&](int s, int i) {
      const int vacated = chosen / kPlaces * kPlaces + i;
      places_[s] =
          places_[s] == chosen ? here + i : (places_[s] == here + i ? vacated : places_[s]);
    });
    return chosen % kPlaces;
  }

  // Registers cannot be indexed, so this branches to the code for row r.
  template <int kBegin = 0, int kEnd = kRows>
  __device__ __forceinline__ void ShareRow(int r, bool with_one) {
    if constexpr (constexpr int kMiddle = (kBegin + kEnd) / 2; kMiddle > kBegin) {
      r < kMiddle ? ShareRow<kBegin, kMiddle>(r, with_one) : ShareRow<kMiddle, kEnd>(r, with_one);
    } else {
      if (with_one) a_[kBegin][0] = scalar::Splat<T>(1);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) shared_.pivot_row[GridColumn()].at[c] = a_[kBegin][c];
      asm volatile("// row %0" ::"n"(kBegin));  // or the branches would be merged into an index
    }
  }

  // `with_one` puts a 1 in the thread's first column of that row beforehand.
  __device__ __forceinline__ void SubtractPivotRow(int row, bool with_one) {
    if (const unsigned r = row - FirstRow(); r < kRows) ShareRow(r, with_one);
    __syncwarp();
    const RowPart part = shared_.pivot_row[GridColumn()];
    const T* const own = static_cast<T*>(__builtin_assume_aligned(&multiplier(FirstRow()), 16));
    ForOwnElements(
        [&](int r, int c) { a_[r][c] = scalar::NegMulAdd(own[r], part.at[c], a_[r][c]); });
  }

  T a_[kRows][kColumns];
  int places_[kSearched];  // position·kPlaces + row, which orders rows; −1 for padding
  int n_;
  Shared& shared_;
};

// Calls visit.template operator()<Tile>() with the smallest tile that holds order n, which is at
// most kMaxOrder. Tiles have at most 128 registers a thread.
template <class T, int kMaxOrder, class Visitor>
void VisitTile(int n, Visitor visit) {
  const auto with = [&]<int kOrder, int kGridRows, int kGridColumns>() {
    visit.template operator()<RegisterTile<T, kOrder, kGridRows, kGridColumns>>();
  };
  constexpr int kWords = sizeof(T) / 4;
  // The warp tier takes real matrices up to order 32, and complex ones up to 16.
  if constexpr (scalar::kIsComplex<T>) {
    if (n <= 32) return with.template operator()<32, 4, 8>();
  }
  if (n <= 48) return with.template operator()<48, kWords == 1 ? 4 : 8, kWords == 4 ? 12 : 8>();
  if constexpr (kMaxOrder > 64) {
    if (n > 96) return with.template operator()<128, 8, 16 * kWords>();
    if (n > 64) return with.template operator()<96, 8, 12 * kWords>();
  }
  with.template operator()<64, 8, kWords == 4 ? 16 : 8>();
}

}  // namespace cofactor::cuda
