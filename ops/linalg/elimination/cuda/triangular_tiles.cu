// TriangularSolve with few right-hand sides, above the smaller tiers. A warp for each reads the
// triangle once, a tile at a time. An upper one is solved as a lower one, counted from the end.
#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/elimination/cuda/group_substitution.cuh"
#include "cofactor/ops/linalg/elimination/cuda/largest.cuh"
#include "cofactor/ops/linalg/elimination/cuda/triangular_tiles.h"
#include "cofactor/runtime/cuda/for_each.cuh"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cuda {
namespace {

template <class T>
class TiledTriangle {
 public:
  struct Shared {
    T tile[kWarpSize][kWarpSize + 1];
    T x[kMaxTiledOrder];
  };

  __device__ TiledTriangle(const LuProblem& p, Shared& shared, Index task)
      : p_(p), shared_(shared), item_(task / p.k), column_(static_cast<int>(task % p.k)) {}

  __device__ void Solve() {
    const T* const b = static_cast<const T*>(p_.b) + p_.batch(item_)[LuProblem::kB] * p_.n * p_.k;
    for (int top = 0; top < p_.n; top += kWarpSize) {
      T rest = b[RhsOffset(min(top + lane_, p_.n - 1))];
      for (int left = 0; left < top; left += kWarpSize) {
        Stage(top, left);
#pragma unroll
        for (int j = 0; j < kWarpSize; ++j)
          rest = scalar::NegMulAdd(shared_.tile[lane_][j], shared_.x[left + j], rest);
      }
      SolveDiagonalTile(top, rest);
    }
    const int lowest = LeastOfLanes<kWarpSize>(is_finite_ ? zero_at_ : kInfoNotFinite);
    const int info = lowest == INT32_MAX ? 0 : lowest;
    if (lane_ == 0 && column_ == 0) p_.SetInfo(item_, info);
    T* const x = static_cast<T*>(p_.result) + item_ * p_.n * p_.k;
    for (int i = lane_; i < p_.n; i += kWarpSize)
      x[RhsOffset(i)] = info == 0 ? shared_.x[i] : scalar::NotANumber<T>();
  }

 private:
  __device__ int RhsOffset(int i) const {
    return p_.options.rhs_transposed ? column_ * p_.n + p_.RowOfLower(i)
                                     : p_.RowOfLower(i) * p_.k + column_;
  }

  // What is not to be read becomes part of the identity.
  __device__ void Stage(int top, int left) {
    const T* const a = static_cast<const T*>(p_.a) + item_ * p_.n * p_.n;
    const bool transposed = p_.options.transposed;
    T staged[kWarpSize];
#pragma unroll
    for (int line = 0; line < kWarpSize; ++line) {
      const int i = top + (transposed ? lane_ : line);
      const int j = left + (transposed ? line : lane_);
      const bool is_read = i < p_.n && j + (p_.options.unit_diagonal ? 1 : 0) <= i;
      staged[line] =
          is_read ? a[p_.RowOfLower(transposed ? j : i) * p_.n + p_.RowOfLower(transposed ? i : j)]
                  : scalar::Splat<T>(i == j ? 1 : 0);
    }
    __syncwarp();
#pragma unroll
    for (int line = 0; line < kWarpSize; ++line) {
      is_finite_ &= isfinite(scalar::Re(staged[line])) & isfinite(scalar::Im(staged[line]));
      (transposed ? shared_.tile[lane_][line] : shared_.tile[line][lane_]) = staged[line];
    }
    __syncwarp();
  }

  __device__ void SolveDiagonalTile(int top, T rest) {
    Stage(top, top);
    const T diagonal = shared_.tile[lane_][lane_];
    if (scalar::IsZero(diagonal)) zero_at_ = min(zero_at_, p_.RowOfLower(top + lane_) + 1);
    const scalar::Divisor<T> divisor(diagonal);
    shared_.x[top + lane_] = SolveDiagonalBlock<kWarpSize>(
        min(kWarpSize, p_.n - top), rest, [&](int j) { return shared_.tile[lane_][j]; },
        [&](T sum) { return divisor.Divide(sum); });
    __syncwarp();
  }

  const LuProblem& p_;
  Shared& shared_;
  const Index item_;
  const int column_;
  const int lane_ = threadIdx.x;
  bool is_finite_ = true;
  int zero_at_ = INT32_MAX;
};

constexpr int kWarps = 2;

template <class T>
__global__ void __launch_bounds__(kWarpSize* kWarps)
    TiledTriangleKernel(const __grid_constant__ LuProblem p) {
  __shared__ typename TiledTriangle<T>::Shared shared[kWarps];
  const Index task = Index{blockIdx.x} * kWarps + threadIdx.y;
  if (task < p.count() * p.k) TiledTriangle<T>(p, shared[threadIdx.y], task).Solve();
}

}  // namespace

template <class T>
void LaunchTiledTriangularSolve(const LuProblem& problem, cudaStream_t stream) {
  TiledTriangleKernel<scalar::Number<T>>
      <<<BlocksFor(problem.count() * problem.k, kWarps), dim3(kWarpSize, kWarps), 0, stream>>>(
          problem);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchTiledTriangularSolve);

}  // namespace cofactor::cuda
