// Determinants and cofactors from an LU factorisation, over a lane type; see lane-inl.h.
#if defined(COFACTOR_LANES_DETERMINANT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_DETERMINANT_INL_H_
#undef COFACTOR_LANES_DETERMINANT_INL_H_
#else
#define COFACTOR_LANES_DETERMINANT_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// The product of the nonzero pivots, as mantissa·2^exponent so that it cannot overflow.
template <class V>
struct PivotProduct {
  using R = RealOf<V>;

  static COFACTOR_PORTABLE PivotProduct One() {
    return {Splat<V>(1), Splat<R>(0), Splat<R>(1), Infinity<R>()};
  }

  // Returns the exponent that this pivot adds. Pivots that are divided by 2 to that power have
  // leading products whose larger part is between 1 and 2, however many there are.
  template <class Mask>
  COFACTOR_PORTABLE R Multiply(V pivot, Mask swapped) {
    const R own = MultiplyLoosely(pivot, swapped);
    const R added = own + Normalise();
    lowest = IfThenElse(added < lowest, added, lowest);
    return added;
  }

  // The mantissa grows by less than 3, so it can take 64 of these before it is normalised.
  template <class Mask>
  COFACTOR_PORTABLE R MultiplyLoosely(V pivot, Mask swapped) {
    const V factor = IfThenElse(IsZero(pivot), Splat<V>(1), pivot);
    const R own = GetExponent(LargerPart(factor));
    mantissa = mantissa * MulByFloorPow2(factor, Neg(own));
    exponent = exponent + own;
    parity = IfThenElse(swapped, Neg(parity), parity);
    return own;
  }

  COFACTOR_PORTABLE R Normalise() {
    const R carry = GetExponent(LargerPart(mantissa));
    mantissa = MulByFloorPow2(mantissa, Neg(carry));
    exponent = exponent + carry;
    return carry;
  }

  // `info` is the first zero pivot.
  COFACTOR_PORTABLE V Determinant(R info) const {
    return IfThenElse(IsZero(info), MulByFloorPow2(mantissa * parity, exponent), Splat<V>(0));
  }

  COFACTOR_PORTABLE V Sign(R info) const {
    return IfThenElse(IsZero(info), mantissa * parity / Abs(mantissa), Splat<V>(0));
  }

  COFACTOR_PORTABLE R LogAbs(R info) const {
    // Just below 1 the two terms would cancel, so the mantissa is centred on 1 first.
    const auto high = Abs(mantissa) > Splat<R>(1.5);
    const R centred = Abs(mantissa) * IfThenElse(high, Splat<R>(0.5), Splat<R>(1));
    const R power = IfThenElse(high, exponent + Splat<R>(1), exponent);
    const R logarithm = MulAdd(power, Splat<R>(0.6931471805599453), NaturalLog(centred));
    return IfThenElse(IsZero(info), logarithm, Neg(Infinity<R>()));
  }

  // Cofactors are worked out smaller by 2 to this power, so that those that overflow do so only at
  // the end, as infinities, and leave the others alone.
  COFACTOR_PORTABLE R CofactorHeadroom() const {
    return Larger(exponent - lowest - Splat<R>(ByPrecision<R>(100, 1000)), Splat<R>(0));
  }

  V mantissa;
  R exponent;
  R parity;  // of the row swaps: 1 or −1
  R lowest;  // of the exponents that were added
};

// Puts row `row` of the adjugate of the upper triangle of `u` into the vector y, without dividing.
// If Uₖ is the leading k×k block, and v and d the column and the pivot that border it, then
// adj(Uₖ₊₁) = [[d·adj(Uₖ), −adj(Uₖ)·v], [0, det(Uₖ)]].
template <class V>
COFACTOR_PORTABLE void AdjugateRow(View<V> u, int n, int row, View<V> y) {
  V leading_determinant = Splat<V>(1);
  COFACTOR_UNROLL
  for (int k = 0; k < n; ++k) {
    V entry = k == row ? leading_determinant : Splat<V>(0);
    COFACTOR_UNROLL
    for (int i = 0; i < k; ++i) {
      entry = NegMulAdd(y(i, 0), u(i, k), entry);
      y(i, 0) = y(i, 0) * u(k, k);
    }
    y(k, 0) = entry;
    leading_determinant = leading_determinant * u(k, k);
  }
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
