// One matrix of a DecompositionProblem in scalar code, and the steps around a library's call.
#pragma once

#include "cofactor/ops/linalg/decomposition/lanes/steps-inl.h"

namespace cofactor::scalar {

template <class T>
COFACTOR_PORTABLE DecompositionOperands<T> OperandsOf(const DecompositionProblem& p, Index item) {
  const auto at = []<class U>(U* all, Index offset) { return all != nullptr ? all + offset : all; };
  return {static_cast<const T*>(p.a) + item * p.shape.m * p.shape.n,
          at(static_cast<T*>(p.left), item * p.shape.LeftElements()),
          at(static_cast<RealOf<T>*>(p.values), item * p.shape.steps()),
          at(static_cast<T*>(p.right), item * p.shape.RightElements())};
}

// The large tier: Measure and Load for each column, the library unless the matrix is empty, and
// then Finish for each of FinishedLines().
template <Decomposition kTask, class T, class Subgroup = Solo>
struct LibraryItem : DecompositionSteps<kTask, T, Subgroup> {
  static_assert(kTask != Decomposition::kEig || Subgroup::size() == 1);
  using R = RealOf<T>;
  using Steps = DecompositionSteps<kTask, T, Subgroup>;
  using Steps::shape, Steps::work;

  COFACTOR_PORTABLE LibraryItem(const DecompositionProblem& problem, Index item, void* memory,
                                Index capacity, Index slot)
      : Steps{problem.shape,
              {problem.shape, static_cast<T*>(memory), capacity, slot, true},
              OperandsOf<T>(problem, item)},
        problem_(problem),
        item_(item) {}

  // An empty matrix has an `info` too.
  static COFACTOR_PORTABLE int FinishedLines(const DecompositionShape& of) {
    return of.lines() > 0 ? of.lines() : 1;
  }

  COFACTOR_PORTABLE void Finish(int j, R largest, bool converged) const {
    const R info = Steps::Info(largest, converged);
    if (j == 0 && Subgroup::first() == 0) problem_.SetInfo(item_, static_cast<int>(info));
    if (j >= shape.lines()) return;
    if (shape.steps() == 0 && j < shape.width()) {
      for (int i = Subgroup::first(); i < shape.rows(); i += Subgroup::size())
        work.u(i, j) = Splat<T>(i == j ? 1 : 0);
      Subgroup::Sync();
    }
    // cuSOLVER's values can be out of order by a rounding error.
    const int to =
        kTask != Decomposition::kQr && info == 0 && j < shape.steps() ? SortedPosition(j) : j;
    if constexpr (kTask == Decomposition::kEig) {
      StoreEigenpair(j, to, Steps::Scale(j, largest), info != 0);
    } else {
      Steps::Store(j, to, largest, info);
    }
  }

 private:
  // For a real matrix, geev gives all real parts and then all imaginary ones.
  COFACTOR_PORTABLE Complex<R> Eigenvalue(int j) const {
    if (kIsComplex<T>) return {work.values.data[2 * j], work.values.data[2 * j + 1]};
    return {work.values(j, 0), work.values(j, 1)};
  }

  // For a real matrix, the two vectors of a conjugate pair are stored as their two parts.
  COFACTOR_PORTABLE Complex<R> Eigenvector(int i, int j) const {
    const R im = Eigenvalue(j).im;
    if (kIsComplex<T> || im == 0) return {Re(work.v(i, j)), Im(work.v(i, j))};
    if (im > 0) return {Re(work.v(i, j)), Re(work.v(i, j + 1))};
    return {Re(work.v(i, j - 1)), -Re(work.v(i, j))};
  }

  COFACTOR_PORTABLE Complex<R> SortKey(int j) const {
    if (kTask == Decomposition::kEig) return Eigenvalue(j);
    return {kTask == Decomposition::kSvd ? -work.values(j, 0) : work.values(j, 0), 0};
  }

  COFACTOR_PORTABLE int SortedPosition(int j) const {
    const Complex<R> own = SortKey(j);
    int position = 0;
    for (int k = 0; k < shape.steps(); ++k) {
      const Complex<R> other = SortKey(k);
      const bool before =
          other.re != own.re ? other.re < own.re : (other.im != own.im ? other.im < own.im : k < j);
      position += before ? 1 : 0;
    }
    return position;
  }

  COFACTOR_PORTABLE void StoreEigenpair(int j, int to, R scale, bool failed) const {
    using Z = Complex<R>;
    const int n = shape.n;
    static_cast<Z*>(problem_.values)[item_ * n + to] =
        failed ? NotANumber<Z>() : Eigenvalue(j) * scale;
    if (!shape.with_vectors) return;
    const View<Z> x{static_cast<Z*>(problem_.left) + item_ * n * n + to, n};
    for (int i = 0; i < n; ++i) x(i, 0) = failed ? NotANumber<Z>() : Eigenvector(i, j);
    const PhaseRule<Z> phase(x, n);
    for (int i = 0; i < n; ++i) x(i, 0) = phase.Apply(x(i, 0)) + Z{};
  }

  const DecompositionProblem& problem_;
  Index item_;
};

}  // namespace cofactor::scalar
