// The small tier for TriangularSolve. An upper triangle is solved as a lower one, with its rows and
// columns counted from the end.
#include "cofactor/ops/linalg/elimination/cuda/warp_rows.cuh"

namespace cofactor::cuda {
namespace {

template <class T, int kLanes, int kRows>
class WarpTriangle : WarpRows<T, kLanes, kRows> {
  using Rows = WarpRows<T, kLanes, kRows>;
  using Rows::group, Rows::item, Rows::kOrder, Rows::p, Rows::Staged;

 public:
  explicit __device__ WarpTriangle(const Rows& rows) : Rows(rows) {
    Rows::StageInput();
    scalar::RealOf<T> zero_if_finite = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const bool exists = below_.OwnRow(r) < p.n;
      const int i = exists ? p.RowOfLower(below_.OwnRow(r)) : 0;
#pragma unroll
      for (int j = 0; j < kOrder; ++j) {
        const bool below = j < (r + 1) * kLanes && j < below_.OwnRow(r) && exists;
        below_.a[r][j] = !below ? T{}
                                : (p.options.transposed ? Staged(group(), p.RowOfLower(j), i)
                                                        : Staged(group(), i, p.RowOfLower(j)));
      }
      diagonal_[r] = exists && !p.options.unit_diagonal ? Staged(group(), i, i) : T{1};
      if (scalar::IsZero(diagonal_[r])) below_.Fail(i + 1);
      zero_if_finite = scalar::AddRealDot(diagonal_[r], T{}, zero_if_finite);
    }
    below_.CheckFinite(zero_if_finite);
    info_ = Rows::SettleInfo(below_);
  }

  // B takes the place of the matrix in shared memory.
  __device__ void Solve() const {
    const T* const b = static_cast<const T*>(p.b) + p.batch(item())[LuProblem::kB] * p.n * p.k;
    T* const x = static_cast<T*>(p.result) + item() * p.n * p.k;
    ForEachOfRhs([&](int e, T& staged) { staged = LoadInput(b + e); });
    for (int column = 0; column < p.k; ++column) Substitute(column);
    ForEachOfRhs([&](int e, const T& staged) {
      if (Rows::has_matrix()) x[e] = info_ == 0 ? staged : scalar::NotANumber<T>();
    });
  }

 private:
  // Calls body(the offset in memory, the element in shared memory).
  template <class Body>
  __device__ void ForEachOfRhs(Body body) const {
    __syncwarp();
    const int width = p.options.rhs_transposed ? p.n : p.k;
    const float reciprocal = 1.0F / static_cast<float>(width);
#pragma unroll 4
    for (int e = below_.lane(); e < p.n * p.k; e += kLanes) {
      const auto i = static_cast<int>((static_cast<float>(e) + 0.5F) * reciprocal);
      const int j = e - i * width;
      body(e, p.options.rhs_transposed ? Staged(group(), j, i) : Staged(group(), i, j));
    }
    __syncwarp();
  }

  __device__ void Substitute(int column) const {
    const auto own = [&](int r) -> T& {
      return Staged(group(),
                    below_.OwnRow(r) < p.n ? p.RowOfLower(below_.OwnRow(r)) : below_.OwnRow(r),
                    column);
    };
    T rest[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) rest[r] = own(r);
    below_.template Substitute<false>(p.n, diagonal_, rest);
#pragma unroll
    for (int r = 0; r < kRows; ++r) own(r) = rest[r];
  }

  LaneRows<T, kLanes, kRows> below_;
  T diagonal_[kRows];
  int info_ = 0;
};

struct WarpTriangleWork {
  template <class T, int kLanes, int kRows>
  static __device__ void Run(const WarpRows<T, kLanes, kRows>& rows) {
    WarpTriangle<T, kLanes, kRows>(rows).Solve();
  }
};

}  // namespace

template <class T>
void LaunchWarpTriangularSolve(const LuProblem& problem, cudaStream_t stream) {
  LaunchWarpRows<T, WarpTriangleWork, MaxWarpOrder<T>(LuTask::kTriangularSolve)>(
      problem, std::max(problem.n, problem.k), stream);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchWarpTriangularSolve);

}  // namespace cofactor::cuda
