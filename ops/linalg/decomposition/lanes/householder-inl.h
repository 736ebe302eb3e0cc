// QR by Householder's reflections over a lane type, with LAPACK's signs and storage.
#if defined(COFACTOR_LANES_HOUSEHOLDER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_HOUSEHOLDER_INL_H_
#undef COFACTOR_LANES_HOUSEHOLDER_INL_H_
#else
#define COFACTOR_LANES_HOUSEHOLDER_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/lanes/thread_group-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// The 2-norm of the vector x. No square leaves the range.
template <class Subgroup, class V, class R = RealOf<V>>
COFACTOR_PORTABLE R NormOf(View<V> x, int rows) {
  R largest = Splat<R>(0);
  COFACTOR_UNROLL
  for (int i = Subgroup::first(); i < rows; i += Subgroup::size())
    largest = Larger(LargerPart(x(i, 0)), largest);
  const R scale = PowerOfTwoBelow(Subgroup::Greatest(largest));
  const R factor = Splat<R>(1) / scale;
  R squares = Splat<R>(0);
  COFACTOR_UNROLL
  for (int i = Subgroup::first(); i < rows; i += Subgroup::size())
    squares = AddRealDot(x(i, 0) * factor, x(i, 0) * factor, squares);
  return Sqrt(Subgroup::Sum(squares)) * scale;
}

// Q = H₀·H₁···, where Hₖ = I − τₖ·v·vᴴ. Its v is 1 in row k, and below that is column k of `a`.
template <class V, class ThreadGroup = Solo>
struct Householder {
  using R = RealOf<V>;
  using Subgroup = ThreadGroup::Subgroup;

  // Leaves R on and above the diagonal, where it is real.
  COFACTOR_PORTABLE void Factor() const {
    COFACTOR_UNROLL
    for (int k = 0; k < steps(); ++k) {
      if (ThreadGroup::first() == 0) MakeReflection(k);
      ThreadGroup::Sync();
      COFACTOR_UNROLL
      for (int j = k + 1 + ThreadGroup::first(); j < columns; j += ThreadGroup::size())
        Reflect(k, Conj(tau(k, 0)), a.From(j));
      ThreadGroup::Sync();
    }
  }

  // Puts column j of Q, times `factor`, into the vector x.
  COFACTOR_PORTABLE void FormColumn(int j, R factor, View<V> x) const {
    COFACTOR_UNROLL
    for (int i = Subgroup::first(); i < rows; i += Subgroup::size())
      x(i, 0) = i == j ? FromReal<V>(factor) : Splat<V>(0);
    Subgroup::Sync();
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
    for (int i = Below(k); i < rows; i += Subgroup::size())
      rest = Larger(LargerPart(a(i, k)), rest);
    rest = Subgroup::Greatest(rest);
    const auto reflects = rest > zero;
    const R scale = PowerOfTwoBelow(Larger(Abs(Re(a(k, k))), rest));
    const R factor = Splat<R>(1) / scale;
    const V alpha = a(k, k) * factor;
    R squares = Subgroup::first() == 0 ? SquaredAbs(alpha) : zero;
    COFACTOR_UNROLL
    for (int i = Below(k); i < rows; i += Subgroup::size()) {
      a(i, k) = a(i, k) * factor;
      squares = AddRealDot(a(i, k), a(i, k), squares);
    }
    const R norm = IfThenElse(reflects, Sqrt(Subgroup::Sum(squares)), Splat<R>(1));
    const R beta = IfThenElse(Re(alpha) < zero, norm, Neg(norm));
    const V lead = alpha - FromReal<V>(beta);
    const V reciprocal = Conj(lead) / SquaredAbs(lead);
    COFACTOR_UNROLL
    for (int i = Below(k); i < rows; i += Subgroup::size()) a(i, k) = a(i, k) * reciprocal;
    Subgroup::Sync();
    if (Subgroup::first() != 0) return;
    tau(k, 0) = IfThenElse(reflects, Neg(lead) / beta, Splat<V>(0));
    a(k, k) = IfThenElse(reflects, FromReal<V>(beta * scale), a(k, k));
  }

  // x −= weight·v·vᴴ·x
  COFACTOR_PORTABLE void Reflect(int k, V weight, View<V> x) const {
    V along = Subgroup::first() == 0 ? x(k, 0) : Splat<V>(0);
    COFACTOR_UNROLL
    for (int i = Below(k); i < rows; i += Subgroup::size())
      along = MulAdd(Conj(a(i, k)), x(i, 0), along);
    along = Subgroup::Sum(along) * weight;
    if (Subgroup::first() == 0) x(k, 0) = x(k, 0) - along;
    COFACTOR_UNROLL
    for (int i = Below(k); i < rows; i += Subgroup::size())
      x(i, 0) = NegMulAdd(a(i, k), along, x(i, 0));
    Subgroup::Sync();
  }

  // The first row below k that falls to this thread.
  static COFACTOR_PORTABLE int Below(int k) { return k + 1 + Subgroup::first(); }

  int rows;
  int columns;
  View<V> a;
  View<V> tau;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
