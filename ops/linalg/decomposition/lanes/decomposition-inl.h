// The tiny and small tiers of Qr, Eigh and Svd, over a lane type and a team.
#if defined(COFACTOR_LANES_DECOMPOSITION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_DECOMPOSITION_INL_H_
#undef COFACTOR_LANES_DECOMPOSITION_INL_H_
#else
#define COFACTOR_LANES_DECOMPOSITION_INL_H_
#endif

#include "cofactor/ops/linalg/decomposition/lanes/householder-inl.h"
#include "cofactor/ops/linalg/decomposition/lanes/jacobi-inl.h"
#include "cofactor/ops/linalg/decomposition/lanes/steps-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <Decomposition kTask, class V, class Team = Solo>
class Decomposer {
 public:
  using R = RealOf<V>;
  using Crew = Team::Crew;
  using Steps = DecompositionSteps<kTask, V, Crew>;

  explicit COFACTOR_PORTABLE Decomposer(const Steps& steps)
      : steps_(steps), shape_(steps.shape), work_(steps.work) {}

  // Returns `info`.
  COFACTOR_PORTABLE R Run() const {
    COFACTOR_UNROLL
    for (int j = Team::first(); j < shape_.columns(); j += Team::size()) steps_.Measure(j);
    Team::Sync();
    const R largest = steps_.Largest();
    COFACTOR_UNROLL
    for (int j = Team::first(); j < shape_.columns(); j += Team::size()) {
      steps_.Load(j, largest);
      COFACTOR_UNROLL
      for (int i = Crew::first(); i < vector_rows(); i += Crew::size())
        work_.v(i, j) = Splat<V>(i == j ? 1 : 0);
    }
    Team::Sync();
    const R info = steps_.Info(largest, Compute());
    COFACTOR_UNROLL
    for (int j = Team::first(); j < shape_.lines(); j += Team::size())
      steps_.Store(j, j, largest, info);
    return info;
  }

 private:
  COFACTOR_PORTABLE int vector_rows() const {
    return kTask != Decomposition::kQr && shape_.with_vectors ? shape_.columns() : 0;
  }

  // Returns whether it converged.
  COFACTOR_PORTABLE auto Compute() const {
    const int n = shape_.columns();
    if constexpr (kTask == Decomposition::kQr) {
      Orthonormalise();
      return IsZero(Splat<R>(0));
    } else if constexpr (kTask == Decomposition::kEigh) {
      const auto converged = Converge<Team>(
          TwoSidedJacobi<V, Team>{n, work_.a, vector_rows(), work_.v, work_.factors, work_.values});
      COFACTOR_UNROLL
      for (int j = Team::first(); j < n; j += Team::size()) SetValue(j, Re(work_.a(j, j)));
      Sort(0);
      return converged;
    } else {
      const auto converged = Converge<Team>(
          OneSidedJacobi<V, Team>{shape_.rows(), n, work_.a, vector_rows(), work_.v});
      COFACTOR_UNROLL
      for (int j = Team::first(); j < n; j += Team::size())
        SetValue(j, NormOf<Crew>(work_.a.From(j), shape_.rows()));
      Sort(shape_.with_vectors ? shape_.rows() : 0);
      // The columns are orthogonal, so R is diagonal and Q is U. Unlike a division by the norms,
      // this also gives the vectors of zero values, and the extra ones.
      if (shape_.with_vectors) Orthonormalise();
      return converged;
    }
  }

  COFACTOR_PORTABLE void SetValue(int j, R value) const {
    if (Crew::first() == 0) work_.values(j, 0) = value;
  }

  COFACTOR_PORTABLE void Orthonormalise() const {
    const Householder<V, Team> householder{shape_.rows(), shape_.columns(), work_.a, work_.factors};
    householder.Factor();
    if (!shape_.with_vectors) return;
    COFACTOR_UNROLL
    for (int j = Team::first(); j < shape_.width(); j += Team::size()) {
      R sign = Splat<R>(1);
      if (kTask == Decomposition::kSvd && j < shape_.columns())
        sign = IfThenElse(Re(work_.a(j, j)) < Splat<R>(0), Neg(sign), sign);
      householder.FormColumn(j, sign, work_.u.From(j));
    }
  }

  template <class Mask, class U>
  static COFACTOR_PORTABLE void SwapWithNextIf(Mask swapped, View<U> x, int rows) {
    COFACTOR_UNROLL
    for (int i = Crew::first(); i < rows; i += Crew::size()) {
      const U first = x(i, 0);
      x(i, 0) = IfThenElse(swapped, x(i, 1), first);
      x(i, 1) = IfThenElse(swapped, first, x(i, 1));
    }
  }

  // Odd-even transposition, whose swaps in one round are disjoint. The vectors go with the values,
  // and so do `rows` rows of the matrix.
  COFACTOR_PORTABLE void Sort(int rows) const {
    const View<R> values = work_.values.Transposed();
    Team::Sync();
    COFACTOR_UNROLL
    for (int round = 0; round < shape_.columns(); ++round) {
      COFACTOR_UNROLL
      for (int j = round % 2 + 2 * Team::first(); j + 1 < shape_.columns(); j += 2 * Team::size()) {
        const auto swapped = kTask == Decomposition::kEigh ? values(0, j + 1) < values(0, j)
                                                           : values(0, j) < values(0, j + 1);
        if (!AnyLane(swapped)) continue;
        Crew::Sync();
        SwapWithNextIf(swapped, values.From(j), 1);
        SwapWithNextIf(swapped, work_.v.From(j), vector_rows());
        SwapWithNextIf(swapped, work_.a.From(j), rows);
      }
      Team::Sync();
    }
  }

  const Steps& steps_;
  const DecompositionShape& shape_;
  const DecompositionWork<V>& work_;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
