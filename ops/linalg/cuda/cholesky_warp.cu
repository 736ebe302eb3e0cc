// The small tier for Cholesky. With no pivoting, the lane that has each row is known at compile
// time.
#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/cuda/warp_rows.cuh"

namespace cofactor::cuda {
namespace {

struct WarpCholesky {
  template <class T, int kLanes, int kRows>
  static __device__ void Run(const WarpRows<T, kLanes, kRows>& rows) {
    constexpr int kOrder = kLanes * kRows;
    const bool upper = rows.p.options.upper;
    // Calls body(r, j, the place in shared memory of that element of L).
    const auto for_own_elements = [&](auto body) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const int i = rows.OwnRow(r);
#pragma unroll
        for (int j = 0; j < kOrder; ++j)
          body(r, j, upper ? rows.Staged(rows.group(), j, i) : rows.Staged(rows.group(), i, j));
      }
    };
    const auto in_triangle = [&](int r, int j) {
      return j < (r + 1) * kLanes && j <= rows.OwnRow(r);
    };

    T a[kRows][kOrder];
    rows.StageInput();
    for_own_elements(
        [&](int r, int j, const T& staged) { a[r][j] = in_triangle(r, j) ? staged : 0; });
    int failure = rows.AllFinite(a) ? rows.kNoFailure : kInfoNotFinite;
#pragma unroll
    for (int k = 0; k < kOrder; ++k) {
      if (k >= rows.p.n) break;
      const T pivot = __shfl_sync(kWholeWarp, a[k / kLanes][k], k, kLanes);
      if (!(pivot > 0)) failure = min(failure, k + 1);
      const scalar::Divisor<T> root(sqrt(pivot));
#pragma unroll
      for (int r = k / kLanes; r < kRows; ++r) a[r][k] = root.Divide(a[r][k]);
#pragma unroll
      for (int j = k + 1; j < kOrder; ++j) {
        const T in_row_j = __shfl_sync(kWholeWarp, a[j / kLanes][k], j, kLanes);
#pragma unroll
        for (int r = j / kLanes; r < kRows; ++r) a[r][j] -= a[r][k] * in_row_j;
      }
    }
    const T zero_or_nan = rows.SettleInfo(failure) == 0 ? 0 : scalar::NotANumber<T>();
    for_own_elements(
        [&](int r, int j, T& staged) { staged = (in_triangle(r, j) ? a[r][j] : 0) + zero_or_nan; });
    __syncwarp();
    T* const to = static_cast<T*>(rows.p.result) + rows.first * rows.p.n * rows.p.n;
    rows.ForEachElement([&](int group, int i, int j, int n, bool inside) {
      if (inside) to[(group * n + i) * n + j] = rows.Staged(group, i, j);
    });
  }
};

}  // namespace

template <class T>
void LaunchWarpCholesky(const LuProblem& problem, cudaStream_t stream) {
  LaunchWarpRows<T, WarpCholesky>(problem, stream);
}

template void LaunchWarpCholesky<float>(const LuProblem&, cudaStream_t);
template void LaunchWarpCholesky<double>(const LuProblem&, cudaStream_t);

}  // namespace cofactor::cuda
