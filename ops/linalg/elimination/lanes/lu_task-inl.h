// The tiny tier: each LuTask over a lane type, from loaded operands to results ready to be stored.
#if defined(COFACTOR_LANES_LU_TASK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_LU_TASK_INL_H_
#undef COFACTOR_LANES_LU_TASK_INL_H_
#else
#define COFACTOR_LANES_LU_TASK_INL_H_
#endif

#include "cofactor/ops/linalg/elimination/lanes/cholesky-inl.h"
#include "cofactor/ops/linalg/elimination/lanes/determinant-inl.h"
#include "cofactor/ops/linalg/elimination/lanes/elimination-inl.h"
#include "cofactor/ops/linalg/elimination/lu_problem.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// On a GPU `a`, `pivots`, `column` and `exponents` are registers, which only constants can index,
// so n must be a constant and options are tested outside the loops. `b` may be anywhere.
template <class V>
struct LuLanes {
  int m;
  int n;
  int k;
  View<V> a;          // m×n; becomes the result of Inverse, LuFactor and Cholesky
  View<V> b;          // n×k; becomes the result of the solves and Cofactor; for a determinant, 1×2
  RealOf<V>* pivots;  // n, from 0; given to LuSolve
  V* column;          // n, scratch
  RealOf<V>* exponents;  // n, scratch
};

template <class V>
COFACTOR_PORTABLE void CopyColumn(View<V> from, int n, bool conjugated, View<V> to) {
  COFACTOR_UNROLL
  for (int i = 0; i < n; ++i) to(i, 0) = conjugated ? Conj(from(i, 0)) : from(i, 0);
}

template <class V, class Mask>
COFACTOR_PORTABLE void FillWithNan(Mask failed, View<V> x, int m, int n) {
  if (!AnyLane(failed)) return;
  COFACTOR_UNROLL
  for (int i = 0; i < m; ++i) {
    COFACTOR_UNROLL
    for (int j = 0; j < n; ++j) x(i, j) = IfThenElse(failed, NotANumber<V>(), x(i, j));
  }
}

// Makes the part of a triangular matrix that is not to be read that of the identity.
template <class V>
COFACTOR_PORTABLE void KeepTriangle(View<V> a, int n, const LuOptions& options) {
  COFACTOR_UNROLL
  for (int i = 0; i < n; ++i) {
    COFACTOR_UNROLL
    for (int j = 0; j < n; ++j) {
      if (!options.Reads(i, j)) a(i, j) = Splat<V>(i == j ? 1 : 0);
    }
  }
}

template <class V>
COFACTOR_PORTABLE void SolveTriangle(View<V> t, int n, bool upper, View<V> x) {
  if (upper) return Substitute(t, n, true, false, x);
  Substitute(t, n, false, false, x);
}

template <LuTask kTask, class V>
COFACTOR_PORTABLE void SolveColumns(const LuLanes<V>& s, const LuOptions& options) {
  constexpr bool kOwnPivots = kTask == LuTask::kSolve;
  const View<V> x{s.column, 1};
  for (int j = 0; j < s.k; ++j) {
    CopyColumn(s.b.From(j), s.n, options.ConjugatesRhs(kTask), x);
    if constexpr (kTask == LuTask::kTriangularSolve) {
      options.transposed ? SolveTriangle(s.a.Transposed(), s.n, !options.upper, x)
                         : SolveTriangle(s.a, s.n, options.upper, x);
    } else if (kTask == LuTask::kLuSolve && options.transposed) {
      Substitute(s.a.Transposed(), s.n, false, false, x);
      Substitute(s.a.Transposed(), s.n, true, true, x);
      ApplyPivots<kOwnPivots>(x, s.n, s.pivots, true);
    } else {
      ApplyPivots<kOwnPivots>(x, s.n, s.pivots, false);
      Substitute(s.a, s.n, false, true, x);
      Substitute(s.a, s.n, true, false, x);
    }
    CopyColumn(x, s.n, options.ConjugatesRhs(kTask), s.b.From(j));
  }
}

// The cofactors are ±Pᵀ·L⁻ᵀ·adj(U)ᵀ. To stay in range, U is written as D·Ũ with powers of two on
// the diagonal of D, and then adj(U) = adj(Ũ)·adj(D).
template <class V>
COFACTOR_PORTABLE void CofactorsFromLu(const LuLanes<V>& s) {
  auto product = PivotProduct<V>::One();
  COFACTOR_UNROLL
  for (int i = 0; i < s.n; ++i)
    s.exponents[i] = product.Multiply(s.a(i, i), s.pivots[i] != Splat<RealOf<V>>(i));
  COFACTOR_UNROLL
  for (int i = 0; i < s.n; ++i) {
    COFACTOR_UNROLL
    for (int j = i; j < s.n; ++j) s.a(i, j) = MulByFloorPow2(s.a(i, j), Neg(s.exponents[i]));
  }
  const View<V> y{s.column, 1};
  const RealOf<V> headroom = product.CofactorHeadroom();
  for (int j = 0; j < s.k; ++j) {
    AdjugateRow(s.a, s.n, j, y);
    COFACTOR_UNROLL
    for (int i = 0; i < s.n; ++i) {
      y(i, 0) =
          MulByFloorPow2(y(i, 0) * product.parity, product.exponent - s.exponents[i] - headroom);
    }
    Substitute(s.a.Transposed(), s.n, true, true, y);
    ApplyPivots<true>(y, s.n, s.pivots, true);
    COFACTOR_UNROLL
    for (int i = 0; i < s.n; ++i) s.b(i, j) = MulByFloorPow2(y(i, 0), headroom);
  }
}

// Returns `info`.
template <LuTask kTask, class V, class Pace = NoPace>
COFACTOR_PORTABLE RealOf<V> RunLuTask(const LuLanes<V>& s, const LuOptions& options,
                                      Pace pace = {}) {
  using R = RealOf<V>;
  const R zero = Splat<R>(0);
  const int steps = s.m < s.n ? s.m : s.n;
  if constexpr (kTask == LuTask::kTriangularSolve) KeepTriangle(s.a, s.n, options);
  if constexpr (kTask == LuTask::kCholesky) {
    options.upper ? MoveUpperToLower(s.a, s.n) : KeepTriangle(s.a, s.n, LuOptions());
    COFACTOR_UNROLL
    for (int i = 0; kIsComplex<V> && i < s.n; ++i) s.a(i, i) = FromReal<V>(Re(s.a(i, i)));
  }
  const auto finite = ZeroIfFinite(s.a, s.m, s.n) == zero;

  R info = zero;
  if constexpr (kTask == LuTask::kInverse) {
    info = Invert(s.a, s.n, s.pivots, s.column, pace);
  } else if constexpr (kTask == LuTask::kCholesky) {
    info = FactorCholesky(s.a, s.n, pace);
    if (options.upper) MoveUpperToLower(s.a.Transposed(), s.n);
  } else {
    if constexpr (Factors(kTask)) FactorLu(s.a, s.m, s.n, s.pivots, pace);
    info = FirstZeroOnDiagonal(s.a, steps);
  }
  info = IfThenElse(finite, info, Splat<R>(kInfoNotFinite));
  const auto failed = SingularIsFailure(kTask) ? info != zero : info < zero;

  if constexpr (ReplacesMatrix(kTask)) {
    FillWithNan(failed, s.a, s.m, s.n);
    COFACTOR_UNROLL
    for (int i = 0; i < steps && kTask == LuTask::kFactor; ++i)
      s.pivots[i] = IfThenElse(failed, Splat<R>(i), s.pivots[i]);
  } else if constexpr (kTask == LuTask::kDeterminant) {
    auto product = PivotProduct<V>::One();
    COFACTOR_UNROLL
    for (int i = 0; i < s.n; ++i) product.MultiplyLoosely(s.a(i, i), s.pivots[i] != Splat<R>(i));
    product.Normalise();
    s.b(0, 0) = options.logarithm ? product.Sign(info) : product.Determinant(info);
    s.b(0, 1) = FromReal<V>(options.logarithm ? product.LogAbs(info) : zero);
    FillWithNan(failed, s.b, 1, 2);
  } else {
    kTask == LuTask::kCofactor ? CofactorsFromLu(s) : SolveColumns<kTask>(s, options);
    FillWithNan(failed, s.b, s.n, s.k);
  }
  return info;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
