// Runs the steps of lu_steps-inl.h on one thread.
#if defined(COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_
#undef COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_
#else
#define COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_
#endif

#include <algorithm>

#include "cofactor/ops/lanes/bulk.h"
#include "cofactor/ops/linalg/elimination/cpu/lu_tiers.h"
#include "cofactor/ops/linalg/elimination/lu_steps-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// `Arithmetic` has the static functions Factor(matrix, m, n, pivots), Cholesky(matrix, n) and
// Substitute(matrix, n, triangle, rhs, k), and says in kSkipsNoZeros whether 0·NaN is NaN to it.
template <LuTask kTask, class T, class Arithmetic>
class SerialEngine {
  using R = RealOf<T>;
  static constexpr int kParts = kIsComplex<T> ? 2 : 1;

 public:
  static void Run(const LuProblem& shared, Index begin, Index end, std::byte* workspace) {
    // A copy, which the compiler knows that the stores below cannot change.
    const LuProblem problem = shared;
    const LuLayout layout = cpu::PaddedLayout<T>(problem);
    for (Index item = begin; item < end; ++item) {
      SerialEngine engine(problem, {problem, layout, reinterpret_cast<char*>(workspace), item});
      if (!engine.SolvesUnmeasured()) RunLuSteps<kTask>(problem, engine);
    }
  }

  COFACTOR_PORTABLE void Measure() const {
    const R* const parts = reinterpret_cast<const R*>(item_.given_matrix());
    const Index width = Index{p_.n} * kParts;
    R& largest = item_.state().largest;
    if (is_presumed_ordinary_) {
      largest = 1;
    } else if constexpr (Factors(kTask) && kTask != LuTask::kCholesky) {
      largest = cpu::LargestIn(parts, {1, p_.m * width});
    } else {
      const cpu::Trapezoid below = {.rows = p_.n, .width = width, .end = 0, .end_step = kParts};
      const cpu::Trapezoid above = {p_.n, width, kParts, kParts};
      largest =
          cpu::LargestIn(parts, p_.options.upper || kTask == LuTask::kLuSolve ? above : below);
      for (int i = 0; i < p_.n; ++i) largest = std::max(largest, item_.Magnitude(i, i));
      if (kTask == LuTask::kLuSolve && cpu::LargestIn(parts, below) == Infinity<R>())
        largest = Infinity<R>();
    }
  }

  // In strips, since some steps transpose.
  template <LuStep kStep>
  COFACTOR_PORTABLE void ForEach(int m, int n) const {
    if (item_.ordinary() && DoInBulk<kStep>()) return;
    constexpr int kStrip = 64;
    for (int left = 0; left < n; left += kStrip) {
      const int right = std::min(n, left + kStrip);
      for (int i = 0; i < m; ++i) {
        for (int j = left; j < right; ++j) item_.template Do<kStep>(i, j);
      }
    }
  }

  COFACTOR_PORTABLE void Factor() const {
    Arithmetic::Factor(item_.matrix(), p_.m, p_.n, item_.pivots());
  }

  COFACTOR_PORTABLE void Cholesky() const { Arithmetic::Cholesky(item_.matrix(), p_.n); }

  COFACTOR_PORTABLE void Substitute(Triangle triangle) const {
    View<T> matrix = item_.matrix();
    if (!Factors(kTask) && item_.ordinary()) {
      // The input serves as it is: read by columns, it is its transpose.
      matrix = {const_cast<T*>(item_.given_matrix()), 1, p_.n};
      triangle = {!triangle.upper, !triangle.transposed, triangle.unit_diagonal};
    }
    Arithmetic::Substitute(matrix, p_.n, triangle, item_.rhs(), p_.k);
  }

 private:
  SerialEngine(const LuProblem& problem, const LuItem<kTask, T>& item) : p_(problem), item_(item) {}

  // With one right-hand side, measuring a triangle takes as long as solving with it. Our own
  // arithmetic multiplies every element off the diagonal into X, so a finite X vouches for those.
  bool SolvesUnmeasured() {
    if constexpr (kTask == LuTask::kTriangularSolve && Arithmetic::kSkipsNoZeros) {
      if (p_.k != 1) return false;
      for (int i = 0; i < p_.n; ++i) {
        const R magnitude = item_.Magnitude(i, i);
        if (magnitude <= 0x1p-60 || magnitude == Infinity<R>()) return false;
      }
      is_presumed_ordinary_ = true;
      RunLuSteps<kTask>(p_, *this);
      is_presumed_ordinary_ = false;
      return cpu::LargestIn(reinterpret_cast<const R*>(item_.result()), {1, Index{p_.n} * kParts}) <
             Infinity<R>();
    }
    return false;
  }

  // For an ordinary matrix most steps only move elements. Returns whether this one has been done.
  template <LuStep kStep>
  COFACTOR_PORTABLE bool DoInBulk() const {
    if constexpr (kStep == LuStep::kLoad || kStep == LuStep::kStoreFactors) {
      if (kStep == LuStep::kStoreFactors && item_.failed()) return false;
      kStep == LuStep::kLoad ? LoadMatrix() : StoreMatrix();
      for (int i = 0; i < p_.steps(); ++i) item_.template Do<kStep>(i, i);
      return true;
    } else if constexpr (HasRightHandSide(kTask) &&
                         (kStep == LuStep::kLoadRhs || kStep == LuStep::kStore)) {
      if (item_.failed() || (kIsComplex<T> && p_.options.ConjugatesRhs(kTask))) return false;
      kStep == LuStep::kLoadRhs ? LoadRhs() : StoreRhs();
      return true;
    }
    return false;
  }

  // Copies m rows of n elements, to rows or to columns.
  static void Copy(const T* from, Index from_stride, int m, int n, bool transposes, T* to,
                   Index to_stride) {
    if (transposes) return cpu::TransposeMatrix(from, from_stride, m, n, sizeof(T), to, to_stride);
    for (int i = 0; i < m; ++i) CopyRow(from + i * from_stride, n, to + i * to_stride);
  }
  static void CopyRow(const T* from, int n, T* to) {
    n == 1 ? void(*to = *from) : void(std::copy_n(from, n, to));
  }

  // Cholesky gets the triangle that it does not read as it was given.
  void LoadMatrix() const {
    if (!Factors(kTask)) return;
    Copy(item_.given_matrix(), p_.n, p_.m, p_.n, !p_.options.upper, item_.matrix().data,
         item_.matrix().column_stride);
  }

  void StoreMatrix() const {
    Copy(item_.matrix().data, item_.matrix().column_stride, p_.n, p_.m, !p_.options.upper,
         item_.result(), p_.n);
    for (Index i = 0; kTask == LuTask::kCholesky && i < p_.n; ++i) {
      T* const row = item_.result() + i * p_.n;
      p_.options.upper ? std::fill(row, row + i, T{}) : std::fill(row + i + 1, row + p_.n, T{});
    }
  }

  void LoadRhs() const {
    const View<T> x = item_.rhs();
    if (p_.options.rhs_transposed)
      return Copy(item_.given_rhs(), p_.n, p_.k, p_.n, true, x.data, x.row_stride);
    for (int i = 0; i < p_.n; ++i)
      CopyRow(item_.given_rhs() + Index{p_.options.transposed ? i : item_.order()[i]} * p_.k, p_.k,
              &x(i, 0));
  }

  void StoreRhs() const {
    const View<T> x = item_.rhs();
    if (p_.options.rhs_transposed)
      return Copy(x.data, x.row_stride, p_.n, p_.k, true, item_.result(), p_.n);
    for (int i = 0; i < p_.n; ++i)
      CopyRow(&x(i, 0), p_.k,
              item_.result() + Index{p_.options.transposed ? item_.order()[i] : i} * p_.k);
  }

  const LuProblem& p_;
  LuItem<kTask, T> item_;
  bool is_presumed_ordinary_ = false;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
