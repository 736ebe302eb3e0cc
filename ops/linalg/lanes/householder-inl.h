// QR by Householder's reflections over a lane type, with LAPACK's signs and storage.
#if defined(COFACTOR_LANES_HOUSEHOLDER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_HOUSEHOLDER_INL_H_
#undef COFACTOR_LANES_HOUSEHOLDER_INL_H_
#else
#define COFACTOR_LANES_HOUSEHOLDER_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// The 2-norm of the elements [begin, end) of the vector x. No square leaves the range.
template <class V, class R = RealOf<V>>
COFACTOR_PORTABLE R NormOf(View<V> x, int begin, int end) {
  R largest = Splat<R>(0);
  COFACTOR_UNROLL
  for (int i = begin; i < end; ++i) largest = Larger(LargerPart(x(i, 0)), largest);
  const R scale = PowerOfTwoBelow(largest);
  const R factor = Splat<R>(1) / scale;
  R squares = Splat<R>(0);
  COFACTOR_UNROLL
  for (int i = begin; i < end; ++i)
    squares = AddRealDot(x(i, 0) * factor, x(i, 0) * factor, squares);
  return Sqrt(squares) * scale;
}

// Q = H₀·H₁···, where Hₖ = I − τₖ·v·vᴴ. Its v is 1 in row k, and below that is column k of `a`.
template <class V>
struct Householder {
  using R = RealOf<V>;

  // Leaves R on and above the diagonal, where it is real.
  template <class Team>
  COFACTOR_PORTABLE void Factor(Team team) const {
    COFACTOR_UNROLL
    for (int k = 0; k < steps(); ++k) {
      if (team.first() == 0) MakeReflection(k);
      team.Sync();
      COFACTOR_UNROLL
      for (int j = k + 1 + team.first(); j < columns; j += team.size())
        Reflect(k, Conj(tau(k, 0)), a.From(j));
      team.Sync();
    }
  }

  // Puts column j of Q, times `factor`, into the vector x.
  COFACTOR_PORTABLE void FormColumn(int j, R factor, View<V> x) const {
    COFACTOR_UNROLL
    for (int i = 0; i < rows; ++i) x(i, 0) = i == j ? FromReal<V>(factor) : Splat<V>(0);
    COFACTOR_UNROLL
    for (int k = steps() - 1; k >= 0; --k) {
      if (k <= j) Reflect(k, tau(k, 0), x);
    }
  }

  COFACTOR_PORTABLE int steps() const { return rows < columns ? rows : columns; }

  // A column that is reduced already is left as it is. Others are scaled to a norm near 1 first,
  // since v and τ of a subnormal column would not make a reflection.
  COFACTOR_PORTABLE void MakeReflection(int k) const {
    const R zero = Splat<R>(0);
    R rest = Abs(Im(a(k, k)));
    COFACTOR_UNROLL
    for (int i = k + 1; i < rows; ++i) rest = Larger(LargerPart(a(i, k)), rest);
    const auto reflects = rest > zero;
    const R scale = PowerOfTwoBelow(Larger(Abs(Re(a(k, k))), rest));
    const R factor = Splat<R>(1) / scale;
    const V alpha = a(k, k) * factor;
    R squares = SquaredAbs(alpha);
    COFACTOR_UNROLL
    for (int i = k + 1; i < rows; ++i) {
      a(i, k) = a(i, k) * factor;
      squares = AddRealDot(a(i, k), a(i, k), squares);
    }
    const R norm = IfThenElse(reflects, Sqrt(squares), Splat<R>(1));
    const R beta = IfThenElse(Re(alpha) < zero, norm, Neg(norm));
    const V lead = alpha - FromReal<V>(beta);
    const V reciprocal = Conj(lead) / SquaredAbs(lead);
    COFACTOR_UNROLL
    for (int i = k + 1; i < rows; ++i) a(i, k) = a(i, k) * reciprocal;
    tau(k, 0) = IfThenElse(reflects, Neg(lead) / beta, Splat<V>(0));
    a(k, k) = IfThenElse(reflects, FromReal<V>(beta * scale), a(k, k));
  }

  // x −= weight·v·vᴴ·x
  COFACTOR_PORTABLE void Reflect(int k, V weight, View<V> x) const {
    V along = x(k, 0);
    COFACTOR_UNROLL
    for (int i = k + 1; i < rows; ++i) along = MulAdd(Conj(a(i, k)), x(i, 0), along);
    along = along * weight;
    x(k, 0) = x(k, 0) - along;
    COFACTOR_UNROLL
    for (int i = k + 1; i < rows; ++i) x(i, 0) = NegMulAdd(a(i, k), along, x(i, 0));
  }

  int rows;
  int columns;
  View<V> a;
  View<V> tau;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
