// The arithmetic of the elementwise operators on complex numbers, for both devices. Branch cuts lie
// along the negative real axis, where the sign of a zero imaginary part picks the side.
#pragma once

#include "cofactor/ops/lanes/complex-inl.h"

namespace cofactor::functions::of_complex {

template <class R>
using Z = scalar::Complex<R>;

template <class R>
COFACTOR_PORTABLE Z<R> Quotient(Z<R> a, Z<R> b) {
  // On the real axis, zero included, and at infinity the limits are those of real division.
  if (b.im == 0) return a / b.re;
  if (isinf(b.re) || isinf(b.im)) return a * R{0};
  return a / b;
}

template <class R>
COFACTOR_PORTABLE Z<R> Exponential(Z<R> z) {
  const R modulus = exp(z.re);
  if (z.im == 0) return {modulus, z.im};
  return {modulus * cos(z.im), modulus * sin(z.im)};
}

// The larger part comes first, so that nothing cancels.
template <class R>
COFACTOR_PORTABLE Z<R> SquareRoot(Z<R> z) {
  const R larger = sqrt(fabs(z.re) / 2 + hypot(z.re / 2, z.im / 2));
  const R smaller = larger == 0 ? 0 : fabs(z.im) / (2 * larger);
  return {z.re < 0 ? smaller : larger, copysign(z.re < 0 ? larger : smaller, z.im)};
}

template <class R>
COFACTOR_PORTABLE Z<R> Logarithm(Z<R> z) {
  return {log(hypot(z.re, z.im)), atan2(z.im, z.re)};
}

template <class R>
COFACTOR_PORTABLE Z<R> Power(Z<R> base, Z<R> exponent) {
  if (scalar::IsZero(exponent)) return {1, 0};
  if (scalar::IsZero(base) && exponent.re > 0) return {0, 0};
  return Exponential(exponent * Logarithm(base));
}

// Defines the type `Name` with a static Apply.
#define COFACTOR_FUNCTION(Name, parameters, ...)     \
  struct Name {                                      \
    static constexpr const char* kName = #Name;      \
    template <class R>                               \
    static COFACTOR_PORTABLE auto Apply parameters { \
      return __VA_ARGS__;                            \
    }                                                \
  }

COFACTOR_FUNCTION(Complex, (R re, R im), Z<R>{re, im});
COFACTOR_FUNCTION(Real, (Z<R> z), z.re);
COFACTOR_FUNCTION(Imag, (Z<R> z), z.im);
COFACTOR_FUNCTION(Abs, (Z<R> z), hypot(z.re, z.im));
COFACTOR_FUNCTION(Angle, (Z<R> z), atan2(z.im, z.re));
COFACTOR_FUNCTION(Conj, (Z<R> z), scalar::Conj(z));
COFACTOR_FUNCTION(Neg, (Z<R> z), scalar::Neg(z));
COFACTOR_FUNCTION(Exp, (Z<R> z), Exponential(z));
COFACTOR_FUNCTION(Log, (Z<R> z), Logarithm(z));
COFACTOR_FUNCTION(Sqrt, (Z<R> z), SquareRoot(z));
COFACTOR_FUNCTION(Add, (Z<R> a, Z<R> b), a + b);
COFACTOR_FUNCTION(Sub, (Z<R> a, Z<R> b), a - b);
COFACTOR_FUNCTION(Mul, (Z<R> a, Z<R> b), (a * b));
COFACTOR_FUNCTION(Div, (Z<R> a, Z<R> b), Quotient(a, b));
COFACTOR_FUNCTION(Pow, (Z<R> a, Z<R> b), Power(a, b));
COFACTOR_FUNCTION(Equal, (Z<R> a, Z<R> b), a.re == b.re && a.im == b.im);

#undef COFACTOR_FUNCTION

}  // namespace cofactor::functions::of_complex
