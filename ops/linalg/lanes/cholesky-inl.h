// The Cholesky factorisation over a lane type; see lane-inl.h.
#if defined(COFACTOR_LANES_CHOLESKY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_CHOLESKY_INL_H_
#undef COFACTOR_LANES_CHOLESKY_INL_H_
#else
#define COFACTOR_LANES_CHOLESKY_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Replaces the lower triangle of A by L, where A = L·Lᵀ, and returns the order of the first leading
// minor that is not positive, or 0. `pace` is that of elimination-inl.h.
template <class V, class Pace>
COFACTOR_PORTABLE V FactorCholesky(View<V> a, int n, Pace pace) {
  const V zero = Splat<V>(0);
  V info = zero;
  COFACTOR_UNROLL
  for (int k = 0; k < n; ++k) {
    pace(n);
    V pivot = a(k, k);
    COFACTOR_UNROLL
    for (int j = 0; j < k; ++j) pivot = NegMulAdd(a(k, j), a(k, j), pivot);
    info = IfThenElse(info == zero, IfThenElse(pivot > zero, zero, Splat<V>(k + 1)), info);
    a(k, k) = Sqrt(pivot);
    // A square root is never subnormal, so its reciprocal is safe.
    const V reciprocal = Splat<V>(1) / a(k, k);
    COFACTOR_UNROLL
    for (int i = k + 1; i < n; ++i) {
      V rest = a(i, k);
      COFACTOR_UNROLL
      for (int j = 0; j < k; ++j) rest = NegMulAdd(a(i, j), a(k, j), rest);
      a(i, k) = rest * reciprocal;
    }
  }
  return info;
}

// Moves the strictly upper triangle to the lower one's place, and leaves zeros.
template <class V>
COFACTOR_PORTABLE void MoveUpperToLower(View<V> a, int n) {
  COFACTOR_UNROLL
  for (int i = 0; i < n; ++i) {
    COFACTOR_UNROLL
    for (int j = 0; j < i; ++j) {
      a(i, j) = a(j, i);
      a(j, i) = Splat<V>(0);
    }
  }
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
