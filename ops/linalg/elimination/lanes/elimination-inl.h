// Gaussian elimination and substitution over a lane type; see lane-inl.h. Rows are swapped by
// selects.
#if defined(COFACTOR_LANES_ELIMINATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_ELIMINATION_INL_H_
#undef COFACTOR_LANES_ELIMINATION_INL_H_
#else
#define COFACTOR_LANES_ELIMINATION_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// 0 if every element is finite, else NaN.
template <class V, class R = RealOf<V>>
COFACTOR_PORTABLE R ZeroIfFinite(View<V> a, int m, int n) {
  const R zero = Splat<R>(0);
  R total = zero;
  COFACTOR_UNROLL
  for (int i = 0; i < m; ++i) {
    R row = zero;
    COFACTOR_UNROLL
    for (int j = 0; j < n; ++j) row = AddRealDot(a(i, j), Splat<V>(0), row);
    total = total + row;
  }
  return total;
}

// `info` after step k: it keeps the first pivot that is zero.
template <class R, class V>
COFACTOR_PORTABLE R NoteZeroPivot(R info, V pivot, int k) {
  const R zero = Splat<R>(0);
  return IfThenElse(info == zero, IfThenElse(IsZero(pivot), Splat<R>(k + 1), zero), info);
}

// The position, from 1, of the first zero on the diagonal, or 0.
template <class V, class R = RealOf<V>>
COFACTOR_PORTABLE R FirstZeroOnDiagonal(View<V> a, int n) {
  R info = Splat<R>(0);
  COFACTOR_UNROLL
  for (int k = 0; k < n; ++k) info = NoteZeroPivot(info, a(k, k), k);
  return info;
}

// The row at or below k with the largest |re| + |im| in column k; the first of equals.
template <class V, class R = RealOf<V>>
COFACTOR_PORTABLE R FindPivot(View<V> a, int m, int k) {
  R largest = SumOfParts(a(k, k));
  R row = Splat<R>(k);
  R candidate = row;
  COFACTOR_UNROLL
  for (int i = k + 1; i < m; ++i) {
    candidate = candidate + Splat<R>(1);
    const R magnitude = SumOfParts(a(i, k));
    const auto larger = magnitude > largest;
    largest = IfThenElse(larger, magnitude, largest);
    row = IfThenElse(larger, candidate, row);
  }
  return row;
}

// What one step of an elimination does to the columns that it passes over.
enum class Sweep {
  kSwap,         // swaps two rows
  kGauss,        // then subtracts multiples of row k from the rows below it
  kGaussJordan,  // and from those above it, and scales row k
};

template <class V>
struct EliminationStep {
  int k;
  RealOf<V> other;  // the row that is swapped with row k; each lane has its own
  int first;        // `other` is k, or at least this
  View<V> multipliers = {};
  V reciprocal = {};  // of the pivot
};

// Each element is stored once, and the two rows that all others meet stay in registers.
template <Sweep kSweep, int kWidth, class V>
COFACTOR_PORTABLE void SweepBlock(View<V> a, int m, const EliminationStep<V>& step) {
  using R = RealOf<V>;
  V displaced[kWidth];
  V pivot_row[kWidth];
  for (int j = 0; j < kWidth; ++j) displaced[j] = pivot_row[j] = a(step.k, j);
  R row = Splat<R>(step.first);
  COFACTOR_UNROLL
  for (int i = step.first; i < m; ++i, row = row + Splat<R>(1)) {
    const auto chosen = step.other == row;
    for (int j = 0; j < kWidth; ++j) {
      pivot_row[j] = IfThenElse(chosen, a(i, j), pivot_row[j]);
      if (kSweep == Sweep::kSwap) a(i, j) = IfThenElse(chosen, displaced[j], a(i, j));
    }
  }
  row = Splat<R>(step.first);
  COFACTOR_UNROLL
  for (int i = step.first; kSweep != Sweep::kSwap && i < m; ++i, row = row + Splat<R>(1)) {
    const auto chosen = step.other == row;
    const V multiplier = step.multipliers(i, 0);
    for (int j = 0; j < kWidth; ++j)
      a(i, j) = NegMulAdd(multiplier, pivot_row[j], IfThenElse(chosen, displaced[j], a(i, j)));
  }
  COFACTOR_UNROLL
  for (int i = 0; kSweep == Sweep::kGaussJordan && i < step.k; ++i) {
    const V multiplier = step.multipliers(i, 0);
    for (int j = 0; j < kWidth; ++j) a(i, j) = NegMulAdd(multiplier, pivot_row[j], a(i, j));
  }
  for (int j = 0; j < kWidth; ++j)
    a(step.k, j) = kSweep == Sweep::kGaussJordan ? pivot_row[j] * step.reciprocal : pivot_row[j];
}

// An elimination calls pace(count) all along its way, with counts that add up to about the number
// of elements. The CPU spreads its prefetches over the arithmetic so.
struct NoPace {
  COFACTOR_PORTABLE void operator()(int /*count*/) const {}
};

// The columns [begin, end) of a matrix of m rows.
template <Sweep kSweep, class V, class Pace = NoPace>
COFACTOR_PORTABLE void SweepColumns(View<V> a, int m, int begin, int end,
                                    const EliminationStep<V>& step, Pace pace = {}) {
  constexpr int kWidth = Scalar<RealOf<V>> ? 1 : (kIsComplex<V> ? 2 : 4);
  const int rest = end - (end - begin) % kWidth;
  COFACTOR_UNROLL
  for (int j = begin; j < rest; j += kWidth) {
    pace(kWidth);
    SweepBlock<kSweep, kWidth>(a.From(j), m, step);
  }
  pace(end - rest);
  if (end - rest >= 2) SweepBlock<kSweep, 2>(a.From(rest), m, step);
  if ((end - rest) % 2 == 1) SweepBlock<kSweep, 1>(a.From(end - 1), m, step);
}

// P·A = L·U in place. Step k swaps the rows k and pivots[k].
template <class V, class Pace>
COFACTOR_PORTABLE void FactorLu(View<V> a, int m, int n, RealOf<V>* pivots, Pace pace) {
  const int steps = m < n ? m : n;
  COFACTOR_UNROLL
  for (int k = 0; k < steps; ++k) {
    pivots[k] = FindPivot(a, m, k);
    const EliminationStep<V> step{k, pivots[k], k + 1, a.From(k)};
    SweepColumns<Sweep::kSwap>(a, m, 0, k + 1, step, pace);
    // Below a zero pivot all is zero already.
    const Divisor<V> pivot(IfThenElse(IsZero(a(k, k)), Splat<V>(1), a(k, k)));
    COFACTOR_UNROLL
    for (int i = k + 1; i < m; ++i) a(i, k) = pivot.Divide(a(i, k));
    SweepColumns<Sweep::kGauss>(a, m, k + 1, n, step, pace);
  }
}

// Replaces A by its inverse, by Gauss-Jordan elimination, and returns `info`. The rows below each
// pivot are updated exactly as in FactorLu, so the two meet the same pivots. `column` is scratch.
template <class V, class Pace>
COFACTOR_PORTABLE RealOf<V> Invert(View<V> a, int n, RealOf<V>* pivots, V* column, Pace pace) {
  auto info = Splat<RealOf<V>>(0);
  COFACTOR_UNROLL
  for (int k = 0; k < n; ++k) {
    pivots[k] = FindPivot(a, n, k);
    EliminationStep<V> step{k, pivots[k], k + 1, {column, 1}};
    SweepBlock<Sweep::kSwap, 1>(a.From(k), n, step);
    info = NoteZeroPivot(info, a(k, k), k);
    const Divisor<V> pivot(a(k, k));
    step.reciprocal = pivot.Divide(Splat<V>(1));
    COFACTOR_UNROLL
    for (int i = k + 1; i < n; ++i) column[i] = pivot.Divide(a(i, k));
    COFACTOR_UNROLL
    for (int i = 0; i < k; ++i) column[i] = a(i, k) * step.reciprocal;
    SweepColumns<Sweep::kGaussJordan>(a, n, 0, n, step, pace);
    // Column k is spent, and takes that of the identity on which the same steps are carried out.
    COFACTOR_UNROLL
    for (int i = 0; i < n; ++i) a(i, k) = i == k ? step.reciprocal : Splat<V>(0) - column[i];
  }
  COFACTOR_UNROLL
  for (int k = n - 2; k >= 0; --k)
    SweepColumns<Sweep::kSwap>(a.Transposed(), n, 0, n, EliminationStep<V>{k, pivots[k], k + 1});
  return info;
}

// Applies the swaps of a factorisation to the vector x, or undoes them. Pivots from FactorLu point
// only downwards; a user's may point anywhere.
template <bool kOnlyDownwards, class V>
COFACTOR_PORTABLE void ApplyPivots(View<V> x, int n, const RealOf<V>* pivots, bool undo) {
  COFACTOR_UNROLL
  for (int step = 0; step < n; ++step) {
    const int k = undo ? n - 1 - step : step;
    SweepBlock<Sweep::kSwap, 1>(x, n, EliminationStep<V>{k, pivots[k], kOnlyDownwards ? k + 1 : 0});
  }
}

// Replaces the vector x by T⁻¹·x, where T is one triangle of `t`.
template <class V>
COFACTOR_PORTABLE void Substitute(View<V> t, int n, bool upper, bool unit_diagonal, View<V> x) {
  COFACTOR_UNROLL
  for (int step = 0; step < n; ++step) {
    const int i = upper ? n - 1 - step : step;
    V rest = x(i, 0);
    COFACTOR_UNROLL
    for (int earlier = 0; earlier < step; ++earlier) {
      const int j = upper ? n - 1 - earlier : earlier;
      rest = NegMulAdd(t(i, j), x(j, 0), rest);
    }
    x(i, 0) = unit_diagonal ? rest : rest / t(i, i);
  }
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
