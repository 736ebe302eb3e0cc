// The tiny and small tiers of Qr, Eigh and Svd, over a lane type and a team.
#if defined(COFACTOR_LANES_DECOMPOSITION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_DECOMPOSITION_INL_H_
#undef COFACTOR_LANES_DECOMPOSITION_INL_H_
#else
#define COFACTOR_LANES_DECOMPOSITION_INL_H_
#endif

#include "cofactor/ops/lanes/team-inl.h"
#include "cofactor/ops/linalg/lanes/decomposition_steps-inl.h"
#include "cofactor/ops/linalg/lanes/householder-inl.h"
#include "cofactor/ops/linalg/lanes/jacobi-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <Decomposition kTask, class V, class Team = Solo>
class Decomposer {
 public:
  using R = RealOf<V>;

  explicit COFACTOR_PORTABLE Decomposer(const DecompositionSteps<kTask, V>& steps, Team team = {})
      : steps_(steps), shape_(steps.shape), work_(steps.work), team_(team) {}

  // Returns `info`.
  COFACTOR_PORTABLE R Run() const {
    COFACTOR_UNROLL
    for (int j = team_.first(); j < shape_.columns(); j += team_.size()) steps_.Measure(j);
    team_.Sync();
    const R largest = steps_.Largest();
    COFACTOR_UNROLL
    for (int j = team_.first(); j < shape_.columns(); j += team_.size()) {
      steps_.Load(j, largest);
      COFACTOR_UNROLL
      for (int i = 0; i < vector_rows(); ++i) work_.v(i, j) = Splat<V>(i == j ? 1 : 0);
    }
    team_.Sync();
    const R info = steps_.Info(largest, Compute());
    COFACTOR_UNROLL
    for (int j = team_.first(); j < shape_.lines(); j += team_.size())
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
      const auto converged = Converge(
          TwoSidedJacobi<V>{n, work_.a, vector_rows(), work_.v, work_.factors, work_.values},
          team_);
      COFACTOR_UNROLL
      for (int j = team_.first(); j < n; j += team_.size()) work_.values(j, 0) = Re(work_.a(j, j));
      Sort(0);
      return converged;
    } else {
      const auto converged =
          Converge(OneSidedJacobi<V>{shape_.rows(), n, work_.a, vector_rows(), work_.v}, team_);
      COFACTOR_UNROLL
      for (int j = team_.first(); j < n; j += team_.size())
        work_.values(j, 0) = NormOf(work_.a.From(j), 0, shape_.rows());
      Sort(shape_.with_vectors ? shape_.rows() : 0);
      // The columns are orthogonal, so R is diagonal and Q is U. Unlike a division by the norms,
      // this also gives the vectors of zero values, and the extra ones.
      if (shape_.with_vectors) Orthonormalise();
      return converged;
    }
  }

  COFACTOR_PORTABLE void Orthonormalise() const {
    const Householder<V> householder{shape_.rows(), shape_.columns(), work_.a, work_.factors};
    householder.Factor(team_);
    if (!shape_.with_vectors) return;
    COFACTOR_UNROLL
    for (int j = team_.first(); j < shape_.width(); j += team_.size()) {
      R sign = Splat<R>(1);
      if (kTask == Decomposition::kSvd && j < shape_.columns())
        sign = IfThenElse(Re(work_.a(j, j)) < Splat<R>(0), Neg(sign), sign);
      householder.FormColumn(j, sign, work_.u.From(j));
    }
  }

  template <class Mask, class U>
  static COFACTOR_PORTABLE void SwapWithNextIf(Mask swapped, View<U> x, int rows) {
    COFACTOR_UNROLL
    for (int i = 0; i < rows; ++i) {
      const U first = x(i, 0);
      x(i, 0) = IfThenElse(swapped, x(i, 1), first);
      x(i, 1) = IfThenElse(swapped, first, x(i, 1));
    }
  }

  // Odd-even transposition, whose swaps in one round are disjoint. The vectors go with the values,
  // and so do `rows` rows of the matrix.
  COFACTOR_PORTABLE void Sort(int rows) const {
    const View<R> values = work_.values.Transposed();
    team_.Sync();
    COFACTOR_UNROLL
    for (int round = 0; round < shape_.columns(); ++round) {
      COFACTOR_UNROLL
      for (int j = round % 2 + 2 * team_.first(); j + 1 < shape_.columns(); j += 2 * team_.size()) {
        const auto swapped = kTask == Decomposition::kEigh ? values(0, j + 1) < values(0, j)
                                                           : values(0, j) < values(0, j + 1);
        if (!AnyLane(swapped)) continue;
        SwapWithNextIf(swapped, values.From(j), 1);
        SwapWithNextIf(swapped, work_.v.From(j), vector_rows());
        SwapWithNextIf(swapped, work_.a.From(j), rows);
      }
      team_.Sync();
    }
  }

  const DecompositionSteps<kTask, V>& steps_;
  const DecompositionShape& shape_;
  const DecompositionWork<V>& work_;
  Team team_;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
