// The small tier for the tasks that pivot.
#include "cofactor/ops/linalg/elimination/cuda/warp_rows.cuh"
#include "cofactor/ops/linalg/elimination/lanes/determinant-inl.h"

namespace cofactor::cuda {
namespace {

template <class T, int kLanes, int kRows>
class WarpLu : WarpRows<T, kLanes, kRows> {
  using Rows = WarpRows<T, kLanes, kRows>;
  using Rows::group, Rows::has_matrix, Rows::item, Rows::p, Rows::shared, Rows::Staged;

 public:
  explicit __device__ WarpLu(const Rows& rows) : Rows(rows) {
    Rows::StageInput();
    TakeOwnRows();
    lu_.CheckFinite();
  }

  // Row i holds row position(i) of the inverse, and column j of that lies at position(j).
  __device__ void Invert() {
    Eliminate<Elimination::kInvert>([](auto...) {});
    const int info = Rows::SettleInfo(lu_);
    __syncwarp();
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const T factor =
          info == 0 ? scalar::Divisor<T>(lu_.pivot(r)).Divide(T{1}) : scalar::NotANumber<T>();
      shared.permutation[group()][lu_.OwnRow(r)] = lu_.Position(r);
#pragma unroll
      for (int j = 0; j < Rows::kOrder; ++j)
        Staged(group(), lu_.Position(r), j) = lu_.a[r][j] * factor;
    }
    __syncwarp();
    Rows::ForEachElement(static_cast<T*>(p.result), [&](const Rows::Element& e, T* to) {
      if (e.inside) *to = (&e.staged - e.j)[shared.permutation[e.group][e.j]];
    });
  }

  // With the factors' rows in order, the lane that finds each unknown is known at compile time.
  __device__ void Solve() {
    if (p.task == LuTask::kLuSolve) {
      TakeGivenPivots();
    } else {
      Eliminate<Elimination::kSolve>([](auto...) {});
      StageRowsInOrder(false);
#pragma unroll
      for (int r = 0; r < kRows; ++r) shared.permutation[group()][lu_.Position(r)] = lu_.OwnRow(r);
      __syncwarp();
      TakeOwnRows();
    }
    const int info = Rows::SettleInfo(lu_);
    const T* const b = static_cast<const T*>(p.b) + p.batch(item())[LuProblem::kB] * p.n * p.k;
    T* const x = static_cast<T*>(p.result) + item() * p.n * p.k;
    for (int column = 0; column < p.k; ++column) {
      T rest[kRows];
      T diagonal[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        rest[r] = lu_.OwnRow(r) < p.n ? b[shared.permutation[group()][lu_.OwnRow(r)] * p.k + column]
                                      : T{};
        diagonal[r] = Staged(group(), lu_.OwnRow(r), lu_.OwnRow(r));
      }
      lu_.template Substitute<false>(p.n, nullptr, rest);
      lu_.template Substitute<true>(p.n, diagonal, rest);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (lu_.OwnRow(r) < p.n && has_matrix())
          x[lu_.OwnRow(r) * p.k + column] = info == 0 ? rest[r] : scalar::NotANumber<T>();
      }
    }
  }

  // And the determinant, which follows from the factors.
  __device__ void Factor() {
    int* const swapped_with = shared.permutation[group()];
    Eliminate<Elimination::kFactor>([&](int k, int position, int, T) {
      if (lu_.lane() == 0) swapped_with[k] = position;
    });
    const int info = Rows::SettleInfo(lu_);
    StageRowsInOrder(info < 0);
    if (p.task == LuTask::kFactor) {
      Rows::StoreStaged();
      for (int i = lu_.lane(); i < p.n && has_matrix(); i += kLanes)
        static_cast<int*>(p.second_result)[item() * p.n + i] = (info < 0 ? i : swapped_with[i]) + 1;
      return;
    }
    __syncwarp();
    if (lu_.lane() != 0 || !has_matrix()) return;
    auto product = scalar::PivotProduct<T>::One();
    for (int i = 0; i < p.n; ++i) product.Multiply(Staged(group(), i, i), swapped_with[i] != i);
    const auto store = [&]<class U>(void* results, U x) {
      static_cast<U*>(results)[item()] = info < 0 ? scalar::NotANumber<U>() : x;
    };
    store(p.result, p.options.logarithm ? product.Sign(info) : product.Determinant(info));
    if (p.options.logarithm) store(p.second_result, product.LogAbs(info));
  }

 private:
  // Steps that overlap take more registers, which slows these kernels.
  template <Elimination kKind>
  __device__ __forceinline__ void Eliminate(auto on_pivot) {
    constexpr bool kIsCrowded = scalar::kIsComplex<T> ? Rows::kOrder > 16
                                                      : kKind == Elimination::kInvert &&
                                                            sizeof(T) == 4 && Rows::kOrder == 24;
    lu_.template Eliminate<kKind, kIsCrowded ? 0 : Rows::kLeastOrder>(p.n, p.n, on_pivot);
  }

  __device__ void TakeOwnRows() {
    lu_.ForOwnElements([&](int r, int j, T& x) { x = shared.rows[r][lu_.thread()][j]; });
  }

  __device__ void StageRowsInOrder(bool as_nan) {
    __syncwarp();
    lu_.ForOwnElements([&](int r, int j, T x) {
      Staged(group(), lu_.Position(r), j) = as_nan ? scalar::NotANumber<T>() : x;
    });
  }

  __device__ void TakeGivenPivots() {
    const int* const pivots = p.pivots + p.batch(item())[LuProblem::kPivots] * p.n;
    bool valid = true;
    for (int i = lu_.lane(); i < p.n; i += kLanes) {
      if (scalar::IsZero(Staged(group(), i, i))) lu_.Fail(i + 1);
      if (p.pivots == nullptr) continue;
      valid = valid && pivots[i] >= 1 && pivots[i] <= p.n;
      shared.permutation[group()][i] = RowBeforeSwaps(i, p.n, pivots);
    }
    if (LeastOfLanes<kLanes>(valid) == 0 && lu_.lane() == 0 && has_matrix())
      p.failures.Report(item(), kPivotOutOfRange);
  }

  LaneLu<T, kLanes, kRows> lu_;
};

template <Elimination kKind>
struct WarpLuWork {
  template <class T, int kLanes, int kRows>
  static __device__ void Run(const WarpRows<T, kLanes, kRows>& rows) {
    WarpLu<T, kLanes, kRows> lu(rows);
    if constexpr (kKind == Elimination::kInvert) lu.Invert();
    if constexpr (kKind == Elimination::kSolve) lu.Solve();
    if constexpr (kKind == Elimination::kFactor) lu.Factor();
  }
};

}  // namespace

template <class T>
void LaunchWarpLu(const LuProblem& problem, cudaStream_t stream) {
  using enum Elimination;
  if (problem.task == LuTask::kInverse)
    return LaunchWarpRows<T, WarpLuWork<kInvert>, MaxWarpOrder<T>(LuTask::kInverse)>(
        problem, problem.n, stream);
  if (HasRightHandSide(problem.task))
    return LaunchWarpRows<T, WarpLuWork<kSolve>>(problem, problem.n, stream);
  LaunchWarpRows<T, WarpLuWork<kFactor>>(problem, problem.n, stream);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchWarpLu);

}  // namespace cofactor::cuda
