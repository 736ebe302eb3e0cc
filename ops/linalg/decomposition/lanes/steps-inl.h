// What comes before and after the arithmetic of a decomposition, in every tier. In each step a
// subgroup works on one column, and all of one step come before any of the next.
#if defined(COFACTOR_LANES_DECOMPOSITION_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_DECOMPOSITION_STEPS_INL_H_
#undef COFACTOR_LANES_DECOMPOSITION_STEPS_INL_H_
#else
#define COFACTOR_LANES_DECOMPOSITION_STEPS_INL_H_
#endif

#include "cofactor/ops/lanes/thread_group-inl.h"
#include "cofactor/ops/linalg/decomposition/lanes/phase-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Where a decomposition keeps one matrix while it works on it. Matrices are column-major.
template <class V>
struct DecompositionWork {
  using R = RealOf<V>;

  // `memory` has shape.WorkElements(subgroup) for each of `items` matrices. For a library each
  // array is dense, and those of one kind follow one another. Otherwise the matrices are
  // interleaved, and their columns are padded.
  COFACTOR_PORTABLE DecompositionWork(const DecompositionShape& shape, V* memory, Index items,
                                      Index slot, bool for_library, int subgroup = 1)
      : next_(memory), items_(items), slot_(slot), dense_(for_library), subgroup_(subgroup) {
    const int columns = shape.columns();
    a = Take<V>(shape.rows(), columns);
    magnitudes = Take<R>(columns, 1);
    values = Take<R>(columns, shape.task == Decomposition::kEig ? 2 : 1);
    factors = Take<V>(columns, 1);
    v = Take<V>(columns, shape.task == Decomposition::kQr ? 0 : columns);
    u = Take<V>(shape.rows(), shape.width());
    if (for_library && shape.task == Decomposition::kEigh) v = a;
  }

  View<V> a;           // scaled; for a wide Svd, the adjoint of what was given
  View<V> u;           // Q, or the left singular vectors of `a`
  View<V> v;           // eigenvectors, or the right singular vectors of `a`
  View<V> factors;     // the τ of each reflection, or scratch
  View<R> values;      // scaled as `a` is
  View<R> magnitudes;  // of each column as it was given; infinite if an element is not finite

 private:
  template <class U>
  COFACTOR_PORTABLE View<U> Take(int rows, int columns) {
    const Index length = dense_ ? rows : PaddedColumn(rows, subgroup_);
    U* const first = reinterpret_cast<U*>(next_);
    next_ += items_ * length * columns;
    if (dense_) return {first + slot_ * length * columns, 1, length};
    return {first + slot_, items_, items_ * length};
  }

  V* next_;
  Index items_;
  Index slot_;
  bool dense_;
  int subgroup_;
};

// One matrix and its results, all dense and row-major. A result that is not wanted is null.
template <class V>
struct DecompositionOperands {
  const V* a;
  V* left;
  RealOf<V>* values;
  V* right;
};

template <Decomposition kTask, class V, class Subgroup = Solo>
struct DecompositionSteps {
  using R = RealOf<V>;

  COFACTOR_PORTABLE void Measure(int j) const {
    R largest = Splat<R>(0);
    COFACTOR_UNROLL
    for (int i = Subgroup::first(); i < shape.rows(); i += Subgroup::size())
      largest = Larger(MagnitudeOrInfinity(Given(i, j)), largest);
    largest = Subgroup::Greatest(largest);
    if (Subgroup::first() == 0) work.magnitudes(j, 0) = largest;
  }

  COFACTOR_PORTABLE R Largest() const {
    R largest = Splat<R>(0);
    COFACTOR_UNROLL
    for (int j = 0; j < shape.columns(); ++j) largest = Larger(work.magnitudes(j, 0), largest);
    return largest;
  }

  // Brings the elements near 1, and puts the identity in place of a matrix that is not finite.
  COFACTOR_PORTABLE void Load(int j, R largest) const {
    const R factor = Splat<R>(1) / Scale(j, largest);
    COFACTOR_UNROLL
    for (int i = Subgroup::first(); i < shape.rows(); i += Subgroup::size()) {
      work.a(i, j) =
          IfThenElse(largest < Infinity<R>(), Given(i, j) * factor, Splat<V>(i == j ? 1 : 0));
    }
  }

  template <class Mask>
  static COFACTOR_PORTABLE R Info(R largest, Mask converged) {
    return IfThenElse(largest < Infinity<R>(),
                      IfThenElse(converged, Splat<R>(0), Splat<R>(kInfoNoConvergence)),
                      Splat<R>(kInfoNotFinite));
  }

  // For each j below shape.lines(). Value j of the work, and its vectors, become result `to`.
  COFACTOR_PORTABLE void Store(int j, int to, R largest, R info) const {
    // Adding this also turns −0, which an idle sweep might or might not have, into 0.
    const V zero_or_nan = IfThenElse(IsZero(info), Splat<V>(0), NotANumber<V>());
    if constexpr (kTask == Decomposition::kQr) {
      StoreQr(j, zero_or_nan);
    } else {
      if (j < shape.steps())
        io.values[to] = work.values(j, 0) * Scale(j, largest) + Re(zero_or_nan);
      if (shape.with_vectors) StoreVectors(j, to, zero_or_nan);
    }
  }

  // Q does not depend on the scale of a column, so each has its own.
  COFACTOR_PORTABLE R Scale(int j, R largest) const {
    return PowerOfTwoBelow(kTask == Decomposition::kQr ? work.magnitudes(j, 0) : largest);
  }

  // An element of what becomes work.a. For Eigh that is the lower triangle, whichever is stored.
  COFACTOR_PORTABLE V Given(int i, int j) const {
    const View<const V> a{io.a, shape.n};
    if constexpr (kTask == Decomposition::kEigh) {
      if (i <= j) return i == j ? FromReal<V>(Re(a(i, i))) : Splat<V>(0);
      if (shape.upper) return Conj(a(j, i));
    }
    return shape.wide() ? Conj(a(j, i)) : a(i, j);
  }

  COFACTOR_PORTABLE void StoreQr(int j, V zero_or_nan) const {
    const int height = shape.complete ? shape.m : shape.steps();
    if (j < shape.width() && shape.with_vectors) {
      COFACTOR_UNROLL
      for (int i = Subgroup::first(); i < shape.m; i += Subgroup::size())
        io.left[Index{i} * height + j] = work.u(i, j) + zero_or_nan;
    }
    if (j >= shape.n) return;
    const R scale = Scale(j, Splat<R>(0));
    COFACTOR_UNROLL
    for (int i = Subgroup::first(); i < height; i += Subgroup::size())
      io.right[Index{i} * shape.n + j] = i <= j ? work.a(i, j) * scale + zero_or_nan : zero_or_nan;
  }

  COFACTOR_PORTABLE void StoreVectors(int j, int to, V zero_or_nan) const {
    const bool swapped = kTask == Decomposition::kEigh || shape.wide();
    const View<V> left = (swapped ? work.v : work.u).From(j);
    const View<V> right = (swapped ? work.u : work.v).From(j);
    const int left_count = shape.complete ? shape.m : shape.steps();
    const PhaseRule<V> phase(j < left_count ? left : right, j < left_count ? shape.m : shape.n);
    if (io.left != nullptr && j < left_count) {
      COFACTOR_UNROLL
      for (int i = Subgroup::first(); i < shape.m; i += Subgroup::size())
        io.left[Index{i} * left_count + to] = phase.Apply(left(i, 0)) + zero_or_nan;
    }
    if (kTask == Decomposition::kSvd && io.right != nullptr && j < shape.n) {
      COFACTOR_UNROLL
      for (int i = Subgroup::first(); i < shape.n; i += Subgroup::size())
        io.right[Index{to} * shape.n + i] = Conj(phase.Apply(right(i, 0))) + zero_or_nan;
    }
  }

  DecompositionShape shape;
  DecompositionWork<V> work;
  DecompositionOperands<V> io;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
