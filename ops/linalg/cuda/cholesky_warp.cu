// The small tier for Cholesky.
#include "cofactor/ops/linalg/cuda/warp_rows.cuh"

namespace cofactor::cuda {
namespace {

struct WarpCholesky {
  template <class T, int kLanes, int kRows>
  static __device__ void Run(const WarpRows<T, kLanes, kRows>& rows) {
    const bool upper = rows.p.options.upper;
    const auto staged = [&](int r, int j) -> T& {
      const int i = rows.OwnRow(r);
      return upper ? rows.Staged(rows.group(), j, i) : rows.Staged(rows.group(), i, j);
    };
    const auto in_triangle = [&](int r, int j) {
      return j < (r + 1) * kLanes && j <= rows.OwnRow(r);
    };
    LaneRows<T, kLanes, kRows> matrix;
    rows.StageInput();
    matrix.ForOwnElements([&](int r, int j, T& x) { x = in_triangle(r, j) ? staged(r, j) : 0; });
    matrix.CheckFinite();
    matrix.Cholesky(rows.p.n);
    const T zero_or_nan = rows.SettleInfo(matrix) == 0 ? 0 : scalar::NotANumber<T>();
    matrix.ForOwnElements(
        [&](int r, int j, T x) { staged(r, j) = (in_triangle(r, j) ? x : 0) + zero_or_nan; });
    rows.StoreStaged();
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
