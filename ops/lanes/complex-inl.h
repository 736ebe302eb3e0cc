// Complex numbers over a lane type, and the functions that let one template serve real and complex
// lanes; see lane-inl.h. Masks, magnitudes, indices and `info` are always of the real type.
#if defined(COFACTOR_LANES_COMPLEX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_COMPLEX_INL_H_
#undef COFACTOR_LANES_COMPLEX_INL_H_
#else
#define COFACTOR_LANES_COMPLEX_INL_H_
#endif

#include "cofactor/ops/lanes/lane-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Host code names a complex element type as std::complex. This is the type that kernels compute in.
template <class T>
struct NumberFor {
  using Type = T;
};
template <class T>
  requires requires { typename T::value_type; }
struct NumberFor<T> {
  using Type = Complex<typename T::value_type>;
};
template <class T>
using Number = NumberFor<T>::Type;

template <class V>
COFACTOR_PORTABLE V FromReal(RealOf<V> x) {
  if constexpr (kIsComplex<V>) {
    return {x, Splat<RealOf<V>>(0)};
  } else {
    return x;
  }
}

template <class R>
COFACTOR_PORTABLE R Im(R /*x*/) {
  return Splat<R>(0);
}
template <class R>
COFACTOR_PORTABLE R Im(Complex<R> z) {
  return z.im;
}

template <class R>
COFACTOR_PORTABLE R Conj(R x) {
  return x;
}
template <class R>
COFACTOR_PORTABLE Complex<R> Conj(Complex<R> z) {
  return {z.re, Neg(z.im)};
}

template <class R>
COFACTOR_PORTABLE Complex<R> Neg(Complex<R> z) {
  return {Neg(z.re), Neg(z.im)};
}
template <class R>
COFACTOR_PORTABLE Complex<R> operator+(Complex<R> a, Complex<R> b) {
  return {a.re + b.re, a.im + b.im};
}
template <class R>
COFACTOR_PORTABLE Complex<R> operator-(Complex<R> a, Complex<R> b) {
  return {a.re - b.re, a.im - b.im};
}
template <class R>
COFACTOR_PORTABLE Complex<R> operator*(Complex<R> a, Complex<R> b) {
  return {NegMulAdd(a.im, b.im, a.re * b.re), MulAdd(a.im, b.re, a.re * b.im)};
}
template <class R>
COFACTOR_PORTABLE Complex<R> operator*(Complex<R> z, R x) {
  return {z.re * x, z.im * x};
}
template <class R>
COFACTOR_PORTABLE Complex<R> operator/(Complex<R> z, R x) {
  return {z.re / x, z.im / x};
}
template <class R>
COFACTOR_PORTABLE Complex<R> MulAdd(Complex<R> a, Complex<R> b, Complex<R> c) {
  return {NegMulAdd(a.im, b.im, MulAdd(a.re, b.re, c.re)),
          MulAdd(a.im, b.re, MulAdd(a.re, b.im, c.im))};
}
template <class R>
COFACTOR_PORTABLE Complex<R> NegMulAdd(Complex<R> a, Complex<R> b, Complex<R> c) {
  return {MulAdd(a.im, b.im, NegMulAdd(a.re, b.re, c.re)),
          NegMulAdd(a.im, b.re, NegMulAdd(a.re, b.im, c.im))};
}
template <class R>
COFACTOR_PORTABLE Complex<R> MulByFloorPow2(Complex<R> z, R e) {
  return {MulByFloorPow2(z.re, e), MulByFloorPow2(z.im, e)};
}
template <class Mask, class R>
COFACTOR_PORTABLE Complex<R> IfThenElse(Mask mask, Complex<R> yes, Complex<R> no) {
  return {IfThenElse(mask, yes.re, no.re), IfThenElse(mask, yes.im, no.im)};
}

// Re(conj(a)·b) + c
template <class V>
COFACTOR_PORTABLE RealOf<V> AddRealDot(V a, V b, RealOf<V> c) {
  if constexpr (kIsComplex<V>) c = MulAdd(a.im, b.im, c);
  return MulAdd(Re(a), Re(b), c);
}

template <class V>
COFACTOR_PORTABLE RealOf<V> SquaredAbs(V z) {
  if constexpr (kIsComplex<V>) return MulAdd(z.im, z.im, z.re * z.re);
  return Re(z) * Re(z);
}

// |re| + |im|, by which pivots are ranked.
template <class V>
COFACTOR_PORTABLE RealOf<V> SumOfParts(V z) {
  if constexpr (kIsComplex<V>) return Abs(z.re) + Abs(z.im);
  return Abs(Re(z));
}

// max(|re|, |im|), which cannot overflow.
template <class V>
COFACTOR_PORTABLE RealOf<V> LargerPart(V z) {
  if constexpr (kIsComplex<V>) return Larger(Abs(z.re), Abs(z.im));
  return Abs(Re(z));
}

// The same, but infinity for NaN, which a maximum would lose.
template <class V>
COFACTOR_PORTABLE RealOf<V> MagnitudeOrInfinity(V z) {
  const auto infinity = Infinity<RealOf<V>>();
  const RealOf<V> re = IfThenElse(Abs(Re(z)) < infinity, Abs(Re(z)), infinity);
  if constexpr (kIsComplex<V>) return Larger(re, MagnitudeOrInfinity(z.im));
  return re;
}

template <class V>
COFACTOR_PORTABLE auto IsZero(V z) {
  return (kIsComplex<V> ? SumOfParts(z) : Re(z)) == Splat<RealOf<V>>(0);
}

template <class R>
COFACTOR_PORTABLE R Abs(Complex<R> z) {
  const R scale = PowerOfTwoBelow(LargerPart(z));
  return Sqrt(SquaredAbs(z * (Splat<R>(1) / scale))) * scale;
}

// x·conj(d)/|d|², with both scaled exactly so that the square stays in range.
template <class R>
class Divisor<Complex<R>> {
 public:
  explicit COFACTOR_PORTABLE Divisor(Complex<R> divisor)
      : factor_(Splat<R>(1) / PowerOfTwoBelow(LargerPart(divisor))),
        conjugate_(Conj(divisor * factor_)),
        square_(SquaredAbs(conjugate_)) {}

  COFACTOR_PORTABLE Complex<R> Divide(Complex<R> x) const {
    const Complex<R> product = x * factor_ * conjugate_;
    return {square_.Divide(product.re), square_.Divide(product.im)};
  }

 private:
  R factor_;
  Complex<R> conjugate_;
  Divisor<R> square_;
};

template <class R>
COFACTOR_PORTABLE Complex<R> operator/(Complex<R> a, Complex<R> b) {
  return Divisor<Complex<R>>(b).Divide(a);
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
