// Gaussian elimination and substitution over a lane type; see lane-inl.h. Rows are swapped by
// selects. Multipliers come from true divisions: a reciprocal would overflow at a subnormal pivot,
// and would hide that two rows are equal.
#if defined(COFACTOR_LANES_ELIMINATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_ELIMINATION_INL_H_
#undef COFACTOR_LANES_ELIMINATION_INL_H_
#else
#define COFACTOR_LANES_ELIMINATION_INL_H_
#endif

#include "cofactor/ops/linalg/lanes/lane-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// 0 if every element is finite, else NaN.
template <class V>
COFACTOR_PORTABLE V ZeroIfFinite(View<V> a, int m, int n) {
  const V zero = Splat<V>(0);
  V total = zero;
  COFACTOR_UNROLL
  for (int i = 0; i < m; ++i) {
    V row = zero;
    COFACTOR_UNROLL
    for (int j = 0; j < n; ++j) row = MulAdd(a(i, j), zero, row);
    total = total + row;
  }
  return total;
}

// `info` after step k: it keeps the first pivot that is zero.
template <class V>
COFACTOR_PORTABLE V NoteZeroPivot(V info, V pivot, int k) {
  const V zero = Splat<V>(0);
  return IfThenElse(info == zero, IfThenElse(pivot == zero, Splat<V>(k + 1), zero), info);
}

// The position, from 1, of the first zero on the diagonal, or 0.
template <class V>
COFACTOR_PORTABLE V FirstZeroOnDiagonal(View<V> a, int n) {
  V info = Splat<V>(0);
  COFACTOR_UNROLL
  for (int k = 0; k < n; ++k) info = NoteZeroPivot(info, a(k, k), k);
  return info;
}

// The row at or below k with the largest magnitude in column k; the first of equals.
template <class V>
COFACTOR_PORTABLE V FindPivot(View<V> a, int m, int k) {
  V largest = Abs(a(k, k));
  V row = Splat<V>(k);
  COFACTOR_UNROLL
  for (int i = k + 1; i < m; ++i) {
    const V magnitude = Abs(a(i, k));
    const auto larger = magnitude > largest;
    largest = IfThenElse(larger, magnitude, largest);
    row = IfThenElse(larger, Splat<V>(i), row);
  }
  return row;
}

// Swaps row k with the row `other`, which each lane chooses among k and [first, m).
template <class V>
COFACTOR_PORTABLE void SwapRows(View<V> a, int m, int n, int k, V other, int first) {
  COFACTOR_UNROLL
  for (int i = first; i < m; ++i) {
    const auto chosen = other == Splat<V>(i);
    COFACTOR_UNROLL
    for (int j = 0; j < n; ++j) {
      const V upper = a(k, j);
      const V lower = a(i, j);
      a(k, j) = IfThenElse(chosen, lower, upper);
      a(i, j) = IfThenElse(chosen, upper, lower);
    }
  }
}

// P·A = L·U in place. Step k swaps the rows k and pivots[k].
template <class V>
COFACTOR_PORTABLE void FactorLu(View<V> a, int m, int n, V* pivots) {
  const int steps = m < n ? m : n;
  COFACTOR_UNROLL
  for (int k = 0; k < steps; ++k) {
    pivots[k] = FindPivot(a, m, k);
    SwapRows(a, m, n, k, pivots[k], k + 1);
    // Below a zero pivot all is zero already.
    const V divisor = IfThenElse(a(k, k) == Splat<V>(0), Splat<V>(1), a(k, k));
    COFACTOR_UNROLL
    for (int i = k + 1; i < m; ++i) {
      const V multiplier = a(i, k) / divisor;
      a(i, k) = multiplier;
      COFACTOR_UNROLL
      for (int j = k + 1; j < n; ++j) a(i, j) = NegMulAdd(multiplier, a(k, j), a(i, j));
    }
  }
}

// Replaces A by its inverse, by Gauss-Jordan elimination, and returns `info`. The rows below each
// pivot are updated exactly as in FactorLu, so the two meet the same pivots.
template <class V>
COFACTOR_PORTABLE V Invert(View<V> a, int n, V* pivots) {
  V info = Splat<V>(0);
  COFACTOR_UNROLL
  for (int k = 0; k < n; ++k) {
    pivots[k] = FindPivot(a, n, k);
    SwapRows(a, n, n, k, pivots[k], k + 1);
    const V pivot = a(k, k);
    const V reciprocal = Splat<V>(1) / pivot;
    info = NoteZeroPivot(info, pivot, k);
    // Column k now becomes that of the identity on which the same steps are carried out.
    a(k, k) = Splat<V>(1);
    COFACTOR_UNROLL
    for (int i = 0; i < n; ++i) {
      if (i == k) continue;
      const V multiplier = i > k ? a(i, k) / pivot : a(i, k) * reciprocal;
      a(i, k) = Splat<V>(0);
      COFACTOR_UNROLL
      for (int j = 0; j < n; ++j) a(i, j) = NegMulAdd(multiplier, a(k, j), a(i, j));
    }
    COFACTOR_UNROLL
    for (int j = 0; j < n; ++j) a(k, j) = a(k, j) * reciprocal;
  }
  COFACTOR_UNROLL
  for (int k = n - 1; k >= 0; --k) SwapRows(a.Transposed(), n, n, k, pivots[k], k + 1);
  return info;
}

// Applies the swaps of a factorisation to the vector x, or undoes them. Pivots from FactorLu point
// only downwards; a user's may point anywhere.
template <bool kOnlyDownwards, class V>
COFACTOR_PORTABLE void ApplyPivots(View<V> x, int n, const V* pivots, bool undo) {
  COFACTOR_UNROLL
  for (int step = 0; step < n; ++step) {
    const int k = undo ? n - 1 - step : step;
    SwapRows(x, n, 1, k, pivots[k], kOnlyDownwards ? k + 1 : 0);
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
