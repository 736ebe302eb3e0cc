// Jacobi's rotations over a lane type and a group: from both sides for Eigh, and from one for Svd.
// The largest element must be near 1. A matrix that has converged turns by an angle of exactly
// zero, so the sweeps that its neighbours still need do not change it.
#if defined(COFACTOR_LANES_JACOBI_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_JACOBI_INL_H_
#undef COFACTOR_LANES_JACOBI_INL_H_
#else
#define COFACTOR_LANES_JACOBI_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// A sweep is a tournament among n indices. The pairs of one round are disjoint, so the members of a
// group can take them at once, and one thread's square roots overlap.
struct Tournament {
  struct Pair {
    int p;
    int q;  // above p; n if p sits out this round
  };

  COFACTOR_PORTABLE int pairs() const { return (n + 1) / 2; }
  COFACTOR_PORTABLE int rounds() const { return 2 * pairs() - 1; }
  COFACTOR_PORTABLE Pair At(int round, int pair) const {
    if (pair == 0) return {round, rounds()};
    const int ahead = round + pair < rounds() ? round + pair : round + pair - rounds();
    const int behind = round >= pair ? round - pair : round - pair + rounds();
    return ahead < behind ? Pair{ahead, behind} : Pair{behind, ahead};
  }

  int n;
};

template <class V>
struct Rotation {
  using R = RealOf<V>;

  // The tangent of the smaller angle that makes [[α, γ], [conj(γ), β]] diagonal; gap is β − α.
  template <class Mask>
  static COFACTOR_PORTABLE V Tangent(Mask turns, R gap, V gamma) {
    const V twice = gamma + gamma;
    const R root = Sqrt(MulAdd(gap, gap, SquaredAbs(twice)));
    return IfThenElse(turns, twice / IfThenElse(gap < Splat<R>(0), gap - root, gap + root),
                      Splat<V>(0));
  }

  static COFACTOR_PORTABLE Rotation By(V tangent) {
    const R cosine = Splat<R>(1) / Sqrt(AddRealDot(tangent, tangent, Splat<R>(1)));
    return {cosine, tangent * cosine};
  }

  COFACTOR_PORTABLE void Turn(V& x, V& y) const {
    const V turned = NegMulAdd(Conj(sine), y, x * cosine);
    y = MulAdd(sine, x, y * cosine);
    x = turned;
  }

  template <class Subgroup>
  COFACTOR_PORTABLE void TurnColumns(View<V> a, int rows, Tournament::Pair pair) const {
    COFACTOR_UNROLL
    for (int i = Subgroup::first(); i < rows; i += Subgroup::size())
      Turn(a(i, pair.p), a(i, pair.q));
  }

  R cosine;
  V sine;
};

// Makes a Hermitian matrix, of which `a` holds the lower triangle, diagonal.
template <class V, class ThreadGroup>
struct TwoSidedJacobi {
  using R = RealOf<V>;
  using Subgroup = ThreadGroup::Subgroup;

  // Where the rows of one pair cross the columns of another, the later pair turns first. Returns 1
  // if this member turned anything, or else `turned`.
  COFACTOR_PORTABLE R Round(int round, R turned) const {
    const Tournament order{n};
    COFACTOR_UNROLL
    for (int own = ThreadGroup::first(); own < order.pairs(); own += ThreadGroup::size()) {
      const auto [p, q] = order.At(round, own);
      if (q == n) continue;
      const V gamma = Conj(a(q, p));
      // An element that is small beside both of its diagonal ones changes no eigenvalue by more
      // than rounding does. The square of a negligible one would underflow.
      const R size = SumOfParts(gamma);
      const R sharpened = size * Splat<R>(ByPrecision<R>(0x1p24, 0x1p53));
      const auto turns = And(sharpened * sharpened > Abs(Re(a(p, p)) * Re(a(q, q))),
                             size > Splat<R>(ByPrecision<R>(0x1p-60, 0x1p-400)));
      if (Subgroup::first() == 0) tangents(own, 0) = Splat<V>(0);
      if (!AnyLane(turns)) continue;
      const V tangent = Rotation<V>::Tangent(turns, Re(a(q, q)) - Re(a(p, p)), gamma);
      const Rotation<V> rotation = Rotation<V>::By(tangent);
      Subgroup::Sync();
      if (Subgroup::first() == 0) {
        a(p, p) = FromReal<V>(AddRealDot(Neg(tangent), gamma, Re(a(p, p))));
        a(q, q) = FromReal<V>(AddRealDot(tangent, gamma, Re(a(q, q))));
        a(q, p) = IfThenElse(turns, Splat<V>(0), a(q, p));
        tangents(own, 0) = tangent;
        cosines(own, 0) = rotation.cosine;
      }
      rotation.template TurnColumns<Subgroup>(vectors, vector_rows, {p, q});
      TurnCrossings(rotation, round, own, 0, own);
      turned = IfThenElse(turns, Splat<R>(1), turned);
    }
    ThreadGroup::Sync();
    COFACTOR_UNROLL
    for (int own = ThreadGroup::first(); own < order.pairs(); own += ThreadGroup::size()) {
      if (order.At(round, own).q == n || !AnyLane(SumOfParts(tangents(own, 0)) > Splat<R>(0)))
        continue;
      TurnCrossings({cosines(own, 0), tangents(own, 0) * cosines(own, 0)}, round, own, own + 1,
                    order.pairs());
    }
    return turned;
  }

  // Turns the columns of the pair `own` in the rows of the pairs [begin, end).
  COFACTOR_PORTABLE void TurnCrossings(Rotation<V> rotation, int round, int own, int begin,
                                       int end) const {
    const Tournament order{n};
    const Tournament::Pair columns = order.At(round, own);
    COFACTOR_UNROLL
    for (int other = begin + Subgroup::first(); other < end; other += Subgroup::size()) {
      const Tournament::Pair rows = order.At(round, other);
      TurnRow(rotation, rows.p, columns);
      if (rows.q < n) TurnRow(rotation, rows.q, columns);
    }
  }

  COFACTOR_PORTABLE void TurnRow(Rotation<V> rotation, int r, Tournament::Pair columns) const {
    const auto [p, q] = columns;
    V& at_p = r > p ? a(r, p) : a(p, r);
    V& at_q = r > q ? a(r, q) : a(q, r);
    V x = r > p ? at_p : Conj(at_p);
    V y = r > q ? at_q : Conj(at_q);
    rotation.Turn(x, y);
    at_p = r > p ? x : Conj(x);
    at_q = r > q ? y : Conj(y);
  }

  int n;
  View<V> a;
  int vector_rows;  // n, or 0 if the vectors are not wanted
  View<V> vectors;
  View<V> tangents;  // scratch, one for each pair
  View<R> cosines;
};

// Makes the n columns of `a` orthogonal.
template <class V, class ThreadGroup>
struct OneSidedJacobi {
  using R = RealOf<V>;
  using Subgroup = ThreadGroup::Subgroup;

  COFACTOR_PORTABLE R Round(int round, R turned) const {
    const Tournament order{n};
    // The cosine of two columns cannot be known better than √rows·eps.
    const R sharpness = Splat<R>(ByPrecision<R>(0x1p46, 0x1p104) / rows);
    COFACTOR_UNROLL
    for (int own = ThreadGroup::first(); own < order.pairs(); own += ThreadGroup::size()) {
      const auto [p, q] = order.At(round, own);
      if (q == n) continue;
      R alpha = Splat<R>(0);
      R beta = alpha;
      V gamma = Splat<V>(0);
      COFACTOR_UNROLL
      for (int i = Subgroup::first(); i < rows; i += Subgroup::size()) {
        alpha = AddRealDot(a(i, p), a(i, p), alpha);
        beta = AddRealDot(a(i, q), a(i, q), beta);
        gamma = MulAdd(Conj(a(i, p)), a(i, q), gamma);
      }
      // Scaled up, or the products of these would underflow for the columns of a graded matrix.
      const R boost = Splat<R>(0x1p40);
      alpha = Subgroup::Sum(alpha) * boost;
      beta = Subgroup::Sum(beta) * boost;
      gamma = Subgroup::Sum(gamma) * boost;
      // What rounding leaves of a dependent column may stay parallel to another for ever.
      const R negligible = Splat<R>(ByPrecision<R>(0x1p-60, 0x1p-400));
      const auto turns = And(AddRealDot(gamma * sharpness, gamma, Splat<R>(0)) > alpha * beta,
                             And(alpha > negligible, beta > negligible));
      if (!AnyLane(turns)) continue;
      const Rotation<V> rotation =
          Rotation<V>::By(Rotation<V>::Tangent(turns, beta - alpha, gamma));
      rotation.template TurnColumns<Subgroup>(a, rows, {p, q});
      rotation.template TurnColumns<Subgroup>(vectors, vector_rows, {p, q});
      turned = IfThenElse(turns, Splat<R>(1), turned);
    }
    return turned;
  }

  int rows;
  int n;
  View<V> a;
  int vector_rows;  // n, or 0 if the vectors are not wanted
  View<V> vectors;
};

// Sweeps until one turns nothing, and returns whether that happened.
template <class ThreadGroup, class Jacobi>
COFACTOR_PORTABLE auto Converge(const Jacobi& jacobi) {
  using R = Jacobi::R;
  // Convergence is quadratic: about 10 sweeps are needed, or 30 for large graded matrices.
  constexpr int kMaxSweeps = 100;
  R turned = Splat<R>(1);
  for (int sweep = 0; sweep < kMaxSweeps && ThreadGroup::Anywhere(turned > Splat<R>(0)); ++sweep) {
    turned = Splat<R>(0);
    COFACTOR_UNROLL
    for (int round = 0; round < Tournament{jacobi.n}.rounds(); ++round) {
      turned = jacobi.Round(round, turned);
      ThreadGroup::Sync();
    }
  }
  return ThreadGroup::Everyone(IsZero(turned));
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
