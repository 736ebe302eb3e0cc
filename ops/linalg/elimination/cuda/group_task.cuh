// An LuTask inside a block kernel: kLanes threads have one real matrix, a row each. If the block
// has more groups than matrices, several factor the same one, and share its right-hand sides. Only
// NVRTC compiles this.
#pragma once

#include "cofactor/ops/linalg/elimination/cuda/lane_rows.cuh"
#include "cofactor/ops/linalg/elimination/lanes/determinant-inl.h"
#include "cofactor/ops/linalg/elimination/lu_problem.h"

namespace cofactor::fusion {

// Each task takes the buffers of its node's inputs and then of its outputs, and returns whether the
// run must be done again without fusion.
template <class T, int n, int k, int kLanes, int kRows, int kThreads, LuOptions kOptions,
          bool kCheck>
class ThreadGroup {
  using enum cuda::Elimination;

 public:
  __device__ bool Cholesky(auto a, auto factor, auto info) {
    LoadTriangle(a, kOptions.upper);
    lu_.Cholesky(n);
    Settle(info, true);
    StoreRows(factor, kOptions.upper, [&](int j) { return j <= lane_ ? lu_.a[0][j] : 0; });
    return Fails();
  }

  __device__ bool TriangularSolve(auto a, auto b, auto x, auto info) {
    LoadTriangle(a, kOptions.transposed);
    const T diagonal = kOptions.unit_diagonal ? 1 : CheckedDiagonal(a);
    Settle(info, true);
    SolveColumns(b, i_, x, i_, [&](auto& rest) {
      lu_.template Substitute<kOptions.upper != kOptions.transposed>(n, &diagonal, rest);
    });
    return Fails();
  }

  __device__ bool LuSolve(auto a, auto all_pivots, auto b, auto x, auto info) {
    constexpr bool kAdjoint = kOptions.transposed;
    Load(a, kAdjoint);
    const T diagonal = CheckedDiagonal(a);
    Settle(info, true);
    const auto pivots = all_pivots.template At<n>(row_, 0);
    const int origin = cuda::RowBeforeSwaps(i_, n, pivots);
    SolveColumns(b, kAdjoint ? i_ : origin, x, kAdjoint ? origin : i_, [&](auto& rest) {
      lu_.template Substitute<false>(n, kAdjoint ? &diagonal : nullptr, rest);
      lu_.template Substitute<true>(n, kAdjoint ? nullptr : &diagonal, rest);
    });
    return Fails() || pivots[i_] < 1 || pivots[i_] > n;
  }

  __device__ bool Solve(auto a, auto b, auto x, auto info) {
    Eliminate<kSolve>(a);
    Settle(info, true);
    for (T& element : lu_.a[0]) element = FromOrigin(element);
    SolveColumns(b, origin_, x, i_, [&](auto& rest) {
      lu_.template Substitute<false>(n, nullptr, rest);
      lu_.template Substitute<true>(n, &pivot_, rest);
    });
    return Fails();
  }

  __device__ bool Inverse(auto a, auto inverse, auto info) {
    Eliminate<kInvert>(a);
    Settle(info, true);
    const T factor = scalar::Divisor<T>(lu_.pivot(0)).Divide(1);
    const auto line = inverse.template At<n>(row_, min(lu_.Position(0), n - 1));
#pragma unroll
    for (int j = 0; j < n; ++j) {
      const int column = __shfl_sync(cuda::kWholeWarp, origin_, j, kLanes);
      if (lane_ < n) line[column] = OrNan(lu_.a[0][j] * factor);
    }
    return Fails();
  }

  __device__ bool LuFactor(auto a, auto factors, auto pivots, auto info) {
    Eliminate<kFactor>(a);
    Settle(info, false);
    for (T& element : lu_.a[0]) element = FromOrigin(element);
    StoreRows(factors, false, [&](int j) { return lu_.a[0][j]; });
    if (lane_ < n) pivots.template At<1>(row_, i_)[0] = (is_nan_ ? i_ : swapped_with_) + 1;
    return Fails();
  }

  __device__ bool Det(auto a, auto determinant) {
    StoreScalar(determinant, MultiplyPivots(a).Determinant(info_));
    return false;
  }

  __device__ bool Slogdet(auto a, auto sign, auto logarithm) {
    const scalar::PivotProduct<T> product = MultiplyPivots(a);
    StoreScalar(sign, product.Sign(info_));
    StoreScalar(logarithm, product.LogAbs(info_));
    return false;
  }

 private:
  __device__ T& Element(auto matrix, int j, bool transposed) const {
    return transposed ? matrix.template At<n, n>(row_, i_)[j] : matrix.template At<n>(row_, i_)[j];
  }

  __device__ void Load(auto a, bool transposed, bool only_triangle = false) {
    lu_.ForOwnElements([&](int, int j, T& x) {
      const T given = Element(a, j, transposed);
      const bool in_triangle = transposed ? kOptions.Reads(j, i_) : kOptions.Reads(i_, j);
      x = lane_ < n && (in_triangle || !only_triangle) ? given : 0;
    });
    lu_.CheckFinite();
  }
  __device__ void LoadTriangle(auto a, bool transposed) { Load(a, transposed, true); }

  __device__ T CheckedDiagonal(auto a) {
    const T diagonal = a.template At<n>(row_, i_)[i_];
    if (diagonal == 0) lu_.Fail(i_ + 1);
    return diagonal;
  }

  template <cuda::Elimination kKind>
  __device__ void Eliminate(auto a) {
    Load(a, false);
    lu_.template Eliminate<kKind>(n, n, [&](int step, int position, int thread, T pivot) {
      if (step == lane_) swapped_with_ = position, origin_ = thread % kLanes, pivot_ = pivot;
    });
  }

  __device__ scalar::PivotProduct<T> MultiplyPivots(auto a) {
    Eliminate<kFactor>(a);
    info_ = lu_.Info();
    is_nan_ = info_ < 0;
    auto product = scalar::PivotProduct<T>::One();
#pragma unroll 1
    for (int j = 0; j < n; ++j) {
      product.Multiply(__shfl_sync(cuda::kWholeWarp, pivot_, j, kLanes),
                       __shfl_sync(cuda::kWholeWarp, swapped_with_, j, kLanes) != j);
    }
    return product;
  }

  __device__ void Settle(auto info, bool singular_is_nan) {
    info_ = lu_.Info();
    is_nan_ = singular_is_nan ? info_ != 0 : info_ < 0;
    if (lane_ == 0) info.template At<1>(row_, 0)[0] = info_;
  }

  // The lane reads one row of B, and writes one of X.
  __device__ void SolveColumns(auto b, int from, auto x, int to, auto substitute) {
    constexpr int kStride = kOptions.rhs_transposed ? n : 1;
    constexpr int kSharers = kThreads / kLanes / kRows;
    constexpr int kOwn = (k + kSharers - 1) / kSharers;
    const int first = kSharers == 1 ? 0 : min(threadIdx.x / kLanes / kRows * kOwn, k - kOwn);
    T rest[kOwn][1];
#pragma unroll
    for (int c = 0; c < kOwn; ++c) rest[c][0] = b.template At<k, kStride>(row_, from)[first + c];
#pragma unroll
    for (int c = 0; c < kOwn; ++c) substitute(rest[c]);
#pragma unroll
    for (int c = 0; c < kOwn && lane_ < n; ++c)
      x.template At<k, kStride>(row_, to)[first + c] = OrNan(rest[c][0]);
  }

  __device__ void StoreRows(auto matrix, bool transposed, auto element) const {
    if (lane_ >= n) return;
#pragma unroll
    for (int j = 0; j < n; ++j) Element(matrix, j, transposed) = OrNan(element(j));
  }

  __device__ void StoreScalar(auto buffer, T x) const {
    if (lane_ == 0) buffer.template At<1>(row_, 0)[0] = OrNan(x);
  }

  __device__ T FromOrigin(T x) const { return __shfl_sync(cuda::kWholeWarp, x, origin_, kLanes); }
  __device__ T OrNan(T x) const { return is_nan_ ? scalar::NotANumber<T>() : x; }
  __device__ bool Fails() const { return kCheck && info_ > 0; }

  const unsigned row_ = threadIdx.x / kLanes % kRows;  // of the batch
  const int lane_ = threadIdx.x % kLanes;
  const int i_ = min(lane_, n - 1);  // the row of the matrix that the lane reads
  cuda::LaneLu<T, kLanes, 1, n> lu_;
  // Of the step of elimination whose number is the lane's.
  int swapped_with_ = 0;
  int origin_ = 0;  // the row of A that was the pivot row
  T pivot_ = 1;
  int info_ = 0;
  bool is_nan_ = false;
};

}  // namespace cofactor::fusion
