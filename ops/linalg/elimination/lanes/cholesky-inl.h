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

// Replaces the lower triangle of A by L, where A = L·Lᴴ, and returns the order of the first leading
// minor that is not positive, or 0. `pace` is that of elimination-inl.h.
template <class V, class Pace, class R = RealOf<V>>
COFACTOR_PORTABLE R FactorCholesky(View<V> a, int n, Pace pace) {
  const R zero = Splat<R>(0);
  R info = zero;
  COFACTOR_UNROLL
  for (int k = 0; k < n; ++k) {
    pace(n);
    R pivot = Re(a(k, k));
    COFACTOR_UNROLL
    for (int j = 0; j < k; ++j) pivot = Re(NegMulAdd(a(k, j), Conj(a(k, j)), FromReal<V>(pivot)));
    info = IfThenElse(info == zero, IfThenElse(pivot > zero, zero, Splat<R>(k + 1)), info);
    a(k, k) = FromReal<V>(Sqrt(pivot));
    // A square root is never subnormal, so its reciprocal is safe.
    const R reciprocal = Splat<R>(1) / Re(a(k, k));
    COFACTOR_UNROLL
    for (int i = k + 1; i < n; ++i) {
      V rest = a(i, k);
      COFACTOR_UNROLL
      for (int j = 0; j < k; ++j) rest = NegMulAdd(a(i, j), Conj(a(k, j)), rest);
      a(i, k) = rest * reciprocal;
    }
  }
  return info;
}

// Moves the strictly upper triangle to the lower one's place, and leaves zeros. For a Hermitian
// matrix that gives the conjugate, whose L is the transpose of its U.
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
