// Eigh by cyclic Jacobi rotations over a lane type; see lane-inl.h. A lane that has converged turns
// by an angle of exactly zero, so the sweeps that its neighbours still need do not change it.
#if defined(COFACTOR_LANES_JACOBI_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_JACOBI_INL_H_
#undef COFACTOR_LANES_JACOBI_INL_H_
#else
#define COFACTOR_LANES_JACOBI_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/eigh_problem.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <class V>
struct JacobiEigh {
  // Leaves the eigenvalues, ascending, on the diagonal of `a`. Returns `info`.
  COFACTOR_PORTABLE V Run(bool upper) const {
    // Sweeps converge quadratically, and about 10 are needed at most.
    constexpr int kMaxSweeps = 40;
    const V zero = Splat<V>(0);
    const V largest = TakeLowerTriangle(upper);
    const auto finite = largest < Infinity<V>();
    const V exponent = GetExponent(
        IfThenElse(largest > zero, IfThenElse(finite, largest, Splat<V>(1)), Splat<V>(1)));
    COFACTOR_UNROLL
    for (int i = 0; i < n; ++i) {
      COFACTOR_UNROLL
      for (int j = 0; j < n; ++j) {
        if (j <= i) a(i, j) = IfThenElse(finite, MulByFloorPow2(a(i, j), zero - exponent), zero);
        vectors(i, j) = Splat<V>(i == j ? 1 : 0);
      }
    }
    // An element below this changes no eigenvalue by more than rounding does.
    const V negligible = MulByFloorPow2(largest, zero - exponent) *
                         Splat<V>(sizeof(Element<V>) == 4 ? 0x1p-25 : 0x1p-54);
    V rotations = Splat<V>(1);
    for (int sweep = 0; sweep < kMaxSweeps && AnyLane(rotations > zero); ++sweep)
      rotations = Sweep(negligible);

    const V info =
        IfThenElse(finite, IfThenElse(rotations > zero, Splat<V>(kInfoNoConvergence), zero),
                   Splat<V>(kInfoNotFinite));
    // Adding this also turns −0, which an idle sweep might or might not have, into 0.
    const V zero_or_nan = IfThenElse(info == zero, zero, NotANumber<V>());
    Sort();
    COFACTOR_UNROLL
    for (int j = 0; j < n; ++j) {
      a(j, j) = MulByFloorPow2(a(j, j), exponent) + zero_or_nan;
      if (with_vectors) FixSign(j, zero_or_nan);
    }
    return info;
  }

  // Returns the largest magnitude; infinity if any is NaN.
  COFACTOR_PORTABLE V TakeLowerTriangle(bool upper) const {
    V largest = Splat<V>(0);
    COFACTOR_UNROLL
    for (int i = 0; i < n; ++i) {
      COFACTOR_UNROLL
      for (int j = 0; j <= i; ++j) {
        if (upper) a(i, j) = a(j, i);
        const V magnitude = IfThenElse(Abs(a(i, j)) < Infinity<V>(), Abs(a(i, j)), Infinity<V>());
        largest = IfThenElse(magnitude > largest, magnitude, largest);
      }
    }
    return largest;
  }

  static COFACTOR_PORTABLE void Turn(V cosine, V sine, V& x, V& y) {
    const V turned = NegMulAdd(sine, y, cosine * x);
    y = MulAdd(sine, x, cosine * y);
    x = turned;
  }

  // Returns the number of rotations.
  COFACTOR_PORTABLE V Sweep(V negligible) const {
    const V zero = Splat<V>(0);
    const V one = Splat<V>(1);
    V rotations = zero;
    COFACTOR_UNROLL
    for (int p = 0; p < n; ++p) {
      COFACTOR_UNROLL
      for (int q = p + 1; q < n; ++q) {
        const V off = a(q, p);
        const auto turns = Abs(off) > negligible;
        if (!AnyLane(turns)) continue;
        // The smaller root of t² + t·gap/off − 1 = 0, which makes a(q, p) zero.
        const V gap = a(q, q) - a(p, p);
        const V twice = off + off;
        const V root = Sqrt(MulAdd(gap, gap, twice * twice));
        const V tangent =
            IfThenElse(turns, twice / IfThenElse(gap < zero, gap - root, gap + root), zero);
        const V cosine = one / Sqrt(MulAdd(tangent, tangent, one));
        const V sine = tangent * cosine;
        a(p, p) = NegMulAdd(tangent, off, a(p, p));
        a(q, q) = MulAdd(tangent, off, a(q, q));
        a(q, p) = IfThenElse(turns, zero, off);
        COFACTOR_UNROLL
        for (int r = 0; r < n; ++r) {
          if (r != p && r != q)
            Turn(cosine, sine, r < p ? a(p, r) : a(r, p), r < q ? a(q, r) : a(r, q));
          if (with_vectors) Turn(cosine, sine, vectors(r, p), vectors(r, q));
        }
        rotations = rotations + IfThenElse(turns, one, zero);
      }
    }
    return rotations;
  }

  template <class Mask>
  static COFACTOR_PORTABLE void SwapIf(Mask swapped, V& x, V& y) {
    const V first = x;
    x = IfThenElse(swapped, y, x);
    y = IfThenElse(swapped, first, y);
  }

  COFACTOR_PORTABLE void Sort() const {
    COFACTOR_UNROLL
    for (int p = 0; p < n; ++p) {
      COFACTOR_UNROLL
      for (int q = p + 1; q < n; ++q) {
        const auto descending = a(q, q) < a(p, p);
        SwapIf(descending, a(p, p), a(q, q));
        COFACTOR_UNROLL
        for (int r = 0; r < n; ++r) {
          if (with_vectors) SwapIf(descending, vectors(r, p), vectors(r, q));
        }
      }
    }
  }

  COFACTOR_PORTABLE void FixSign(int j, V zero_or_nan) const {
    const V zero = Splat<V>(0);
    V largest = zero;
    COFACTOR_UNROLL
    for (int i = 0; i < n; ++i)
      largest = IfThenElse(Abs(vectors(i, j)) > largest, Abs(vectors(i, j)), largest);
    V leading = zero;
    COFACTOR_UNROLL
    for (int i = n - 1; i >= 0; --i) {
      leading = IfThenElse(Abs(vectors(i, j)) < Splat<V>(kLeadingComponent) * largest, leading,
                           vectors(i, j));
    }
    COFACTOR_UNROLL
    for (int i = 0; i < n; ++i)
      vectors(i, j) = IfThenElse(leading < zero, zero - vectors(i, j), vectors(i, j)) + zero_or_nan;
  }

  int n;
  View<V> a;
  View<V> vectors;  // n×n, in columns; scratch if not wanted
  bool with_vectors;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
