// The tiny and small tiers of Qr, Eigh and Svd, over a lane type and a group.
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

template <Decomposition kTask, class V, class ThreadGroup = Solo>
class Decomposer {
 public:
  using R = RealOf<V>;
  using Subgroup = ThreadGroup::Subgroup;
  using Steps = DecompositionSteps<kTask, V, Subgroup>;

  explicit COFACTOR_PORTABLE Decomposer(const Steps& steps)
      : steps_(steps), shape_(steps.shape), work_(steps.work) {}

  // Returns `info`.
  COFACTOR_PORTABLE R Run() const {
    COFACTOR_UNROLL
    for (int j = ThreadGroup::first(); j < shape_.columns(); j += ThreadGroup::size())
      steps_.Measure(j);
    ThreadGroup::Sync();
    const R largest = steps_.Largest();
    COFACTOR_UNROLL
    for (int j = ThreadGroup::first(); j < shape_.columns(); j += ThreadGroup::size()) {
      steps_.Load(j, largest);
      COFACTOR_UNROLL
      for (int i = Subgroup::first(); i < vector_rows(); i += Subgroup::size())
        work_.v(i, j) = Splat<V>(i == j ? 1 : 0);
    }
    ThreadGroup::Sync();
    const R info = steps_.Info(largest, Compute());
    COFACTOR_UNROLL
    for (int j = ThreadGroup::first(); j < shape_.lines(); j += ThreadGroup::size())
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
      const auto converged = Converge<ThreadGroup>(TwoSidedJacobi<V, ThreadGroup>{
          n, work_.a, vector_rows(), work_.v, work_.factors, work_.values});
      COFACTOR_UNROLL
      for (int j = ThreadGroup::first(); j < n; j += ThreadGroup::size())
        SetValue(j, Re(work_.a(j, j)));
      Sort(0);
      return converged;
    } else {
      const auto converged = Converge<ThreadGroup>(
          OneSidedJacobi<V, ThreadGroup>{shape_.rows(), n, work_.a, vector_rows(), work_.v});
      COFACTOR_UNROLL
      for (int j = ThreadGroup::first(); j < n; j += ThreadGroup::size())
        SetValue(j, NormOf<Subgroup>(work_.a.From(j), shape_.rows()));
      Sort(shape_.with_vectors ? shape_.rows() : 0);
      // The columns are orthogonal, so R is diagonal and Q is U. Unlike a division by the norms,
      // this also gives the vectors of zero values, and the extra ones.
      if (shape_.with_vectors) Orthonormalise();
      return converged;
    }
  }

  COFACTOR_PORTABLE void SetValue(int j, R value) const {
    if (Subgroup::first() == 0) work_.values(j, 0) = value;
  }

  COFACTOR_PORTABLE void Orthonormalise() const {
    const Householder<V, ThreadGroup> householder{shape_.rows(), shape_.columns(), work_.a,
                                                  work_.factors};
    householder.Factor();
    if (!shape_.with_vectors) return;
    COFACTOR_UNROLL
    for (int j = ThreadGroup::first(); j < shape_.width(); j += ThreadGroup::size()) {
      R sign = Splat<R>(1);
      if (kTask == Decomposition::kSvd && j < shape_.columns())
        sign = IfThenElse(Re(work_.a(j, j)) < Splat<R>(0), Neg(sign), sign);
      householder.FormColumn(j, sign, work_.u.From(j));
    }
  }

  template <class Mask, class U>
  static COFACTOR_PORTABLE void SwapWithNextIf(Mask swapped, View<U> x, int rows) {
    COFACTOR_UNROLL
    for (int i = Subgroup::first(); i < rows; i += Subgroup::size()) {
      const U first = x(i, 0);
      x(i, 0) = IfThenElse(swapped, x(i, 1), first);
      x(i, 1) = IfThenElse(swapped, first, x(i, 1));
    }
  }

  // Odd-even transposition, whose swaps in one round are disjoint. The vectors go with the values,
  // and so do `rows` rows of the matrix.
  COFACTOR_PORTABLE void Sort(int rows) const {
    const View<R> values = work_.values.Transposed();
    ThreadGroup::Sync();
    COFACTOR_UNROLL
    for (int round = 0; round < shape_.columns(); ++round) {
      COFACTOR_UNROLL
      for (int j = round % 2 + 2 * ThreadGroup::first(); j + 1 < shape_.columns();
           j += 2 * ThreadGroup::size()) {
        const auto swapped = kTask == Decomposition::kEigh ? values(0, j + 1) < values(0, j)
                                                           : values(0, j) < values(0, j + 1);
        if (!AnyLane(swapped)) continue;
        Subgroup::Sync();
        SwapWithNextIf(swapped, values.From(j), 1);
        SwapWithNextIf(swapped, work_.v.From(j), vector_rows());
        SwapWithNextIf(swapped, work_.a.From(j), rows);
      }
      ThreadGroup::Sync();
    }
  }

  const Steps& steps_;
  const DecompositionShape& shape_;
  const DecompositionWork<V>& work_;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
