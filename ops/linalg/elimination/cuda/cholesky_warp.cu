// The small tier for Cholesky.
#include "cofactor/ops/linalg/elimination/cuda/warp_rows.cuh"

namespace cofactor::cuda {
namespace {

struct WarpCholesky {
  template <class T, int kLanes, int kRows>
  static __device__ void Run(const WarpRows<T, kLanes, kRows>& rows) {
    LaneRows<T, kLanes, kRows> matrix;
    const bool upper = rows.p.options.upper;
    const auto staged = [&](int r, int j) -> T& {
      const int i = matrix.OwnRow(r);
      return upper ? rows.Staged(rows.group(), j, i) : rows.Staged(rows.group(), i, j);
    };
    const auto in_triangle = [&](int r, int j) {
      return j < (r + 1) * kLanes && j <= matrix.OwnRow(r);
    };
    rows.StageInput();
    matrix.ForOwnElements([&](int r, int j, T& x) {
      x = in_triangle(r, j) ? staged(r, j) : T{};
      if (j == matrix.OwnRow(r)) x = scalar::FromReal<T>(scalar::Re(x));
    });
    matrix.CheckFinite();
    matrix.template Cholesky<WarpRows<T, kLanes, kRows>::kLeastOrder>(rows.p.n);
    const T zero_or_nan = rows.SettleInfo(matrix) == 0 ? T{} : scalar::NotANumber<T>();
    matrix.ForOwnElements(
        [&](int r, int j, T x) { staged(r, j) = (in_triangle(r, j) ? x : T{}) + zero_or_nan; });
    rows.StoreStaged();
  }
};

}  // namespace

template <class T>
void LaunchWarpCholesky(const LuProblem& problem, cudaStream_t stream) {
  LaunchWarpRows<T, WarpCholesky>(problem, problem.n, stream);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchWarpCholesky);

}  // namespace cofactor::cuda
