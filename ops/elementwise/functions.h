// The arithmetic of the elementwise operators, for both devices. Integers wrap around.
#pragma once

#include "cofactor/ops/elementwise/complex_functions.h"
#include "cofactor/runtime/kernel/scramble.h"

namespace cofactor::functions {

template <class T>
constexpr bool kIsInteger = static_cast<T>(0.5) == 0;
template <class T>
constexpr bool kIsSigned = static_cast<T>(-1) < 1;

// Defines the type `Name` with a static Apply(a) or Apply(a, b).
#define COFACTOR_UNARY(Name, expression)        \
  struct Name {                                 \
    static constexpr const char* kName = #Name; \
    template <class T>                          \
    static COFACTOR_PORTABLE T Apply(T a) {     \
      return static_cast<T>(expression);        \
    }                                           \
  }
#define COFACTOR_BINARY(Name, Result, expression)     \
  struct Name {                                       \
    static constexpr const char* kName = #Name;       \
    template <class T>                                \
    static COFACTOR_PORTABLE Result Apply(T a, T b) { \
      return static_cast<Result>(expression);         \
    }                                                 \
  }

template <class T>
COFACTOR_PORTABLE T Divide(T a, T b) {
  if constexpr (kIsInteger<T>) {
    // The hardware traps on both: the second, for the most negative number.
    if (b == 0) return 0;
    if (kIsSigned<T> && b == static_cast<T>(-1)) return -a;
  }
  return a / b;
}

template <class T>
COFACTOR_PORTABLE T SignOf(T a) {
  if (a > 0) return 1;
  if constexpr (kIsSigned<T>) {
    if (a < 0) return -1;
  }
  return a;  // zero or NaN
}

// With the sign of a, as in C.
template <class T>
COFACTOR_PORTABLE T Remainder(T a, T b) {
  if constexpr (kIsInteger<T>) {
    return b == 0 ? 0 : a - Divide(a, b) * b;
  } else {
    return fmod(a, b);
  }
}

template <class T>
COFACTOR_PORTABLE T Power(T base, T exponent) {
  if constexpr (kIsInteger<T>) {
    if constexpr (kIsSigned<T>) {
      if (exponent < 0 && base != 1 && base != -1) return 0;
    }
    unsigned long long result = 1;
    // NOLINTBEGIN(bugprone-signed-char-misuse): int8 is a number, and its sign is meant to extend
    auto square = static_cast<unsigned long long>(base);
    auto bits = static_cast<unsigned long long>(exponent);
    // NOLINTEND(bugprone-signed-char-misuse)
    for (; bits != 0; bits /= 2) {
      if (bits % 2 == 1) result *= square;
      square *= square;
    }
    return static_cast<T>(result);
  } else {
    return pow(base, exponent);
  }
}

// These two give NaN if either operand is.
template <class T>
COFACTOR_PORTABLE T Greatest(T a, T b) {
  if constexpr (!kIsInteger<T>) a = isnan(b) ? b : a;
  return a < b ? b : a;
}
template <class T>
COFACTOR_PORTABLE T Least(T a, T b) {
  if constexpr (!kIsInteger<T>) a = isnan(b) ? b : a;
  return b < a ? b : a;
}

// A float holds a word of 32 bits in its bits, and a double as its value.
COFACTOR_PORTABLE unsigned long long WordOf(double x) {
  return static_cast<unsigned>(static_cast<int>(x));
}
COFACTOR_PORTABLE unsigned long long WordOf(float x) {
  unsigned word = 0;
  memcpy(&word, &x, sizeof(word));
  return word;
}

// A number in [0, 1) for each pair of words. A float has the leading bits of the double.
template <class T>
COFACTOR_PORTABLE T UniformOf(T high, T low) {
  const unsigned long long bits = Scramble(WordOf(high) << 32 | WordOf(low));
  if constexpr (sizeof(T) == 4) {
    return static_cast<T>(static_cast<int>(bits >> 40)) * 0x1p-24F;
  } else {
    return static_cast<T>(static_cast<long long>(bits >> 11)) * 0x1p-53;
  }
}

COFACTOR_UNARY(Neg, -a);
COFACTOR_UNARY(Abs, a > 0 ? a : 0 - a);
COFACTOR_UNARY(Sign, SignOf(a));
COFACTOR_UNARY(Exp, exp(a));
COFACTOR_UNARY(Log, log(a));
COFACTOR_UNARY(Expm1, expm1(a));
COFACTOR_UNARY(Log1p, log1p(a));
COFACTOR_UNARY(Sqrt, sqrt(a));
COFACTOR_UNARY(Floor, floor(a));
COFACTOR_UNARY(Round, rint(a));
COFACTOR_UNARY(Sin, sin(a));
COFACTOR_UNARY(Cos, cos(a));
COFACTOR_UNARY(Asin, asin(a));
COFACTOR_UNARY(Acos, acos(a));
COFACTOR_UNARY(Atan, atan(a));
COFACTOR_UNARY(Sinh, sinh(a));
COFACTOR_UNARY(Cosh, cosh(a));
COFACTOR_UNARY(Tanh, tanh(a));
COFACTOR_UNARY(Asinh, asinh(a));
COFACTOR_UNARY(Acosh, acosh(a));
COFACTOR_UNARY(Atanh, atanh(a));
COFACTOR_UNARY(Erf, erf(a));
COFACTOR_UNARY(Relu, a < 0 ? 0 : a);
COFACTOR_UNARY(Sigmoid, 1 / (1 + exp(-a)));
COFACTOR_UNARY(Softplus, Relu::Apply(a) + log1p(exp(-fabs(a))));
COFACTOR_UNARY(Gelu, a / 2 * erfc(a * static_cast<T>(-0.70710678118654752440)));
COFACTOR_UNARY(Not, !a);
COFACTOR_BINARY(Add, T, a + b);
COFACTOR_BINARY(Sub, T, a - b);
COFACTOR_BINARY(Mul, T, (a * b));
COFACTOR_BINARY(Div, T, Divide(a, b));
COFACTOR_BINARY(Mod, T, Remainder(a, b));
COFACTOR_BINARY(Pow, T, Power(a, b));
COFACTOR_BINARY(Max, T, Greatest(a, b));
COFACTOR_BINARY(Min, T, Least(a, b));
COFACTOR_BINARY(UniformOfWords, T, UniformOf(a, b));
COFACTOR_BINARY(BitwiseAnd, T, (a & b));
COFACTOR_BINARY(Equal, bool, a == b);
COFACTOR_BINARY(Less, bool, a < b);
COFACTOR_BINARY(Greater, bool, a > b);
COFACTOR_BINARY(And, bool, (a && b));
COFACTOR_BINARY(Or, bool, a || b);

#undef COFACTOR_UNARY
#undef COFACTOR_BINARY

struct Where {
  static constexpr const char* kName = "Where";
  template <class T>
  static COFACTOR_PORTABLE T Apply(bool condition, T yes, T no) {
    return condition ? yes : no;
  }
};

// Enters functions whose operands all have the type `In`.
template <class T, class In, class Table>
struct Lister {
  template <class... Functions>
  void Unary() const {
    (table.template Add<T, Functions, In>(), ...);
  }
  template <class... Functions>
  void Binary() const {
    (table.template Add<T, Functions, In, In>(), ...);
  }

  Table& table;
};

// Calls table.Add<T, Function, input types...>() for each function that takes the type T. Where T
// is std::complex, the inputs have the type that kernels compute in.
template <class T, class Table>
void ListFor(Table& table) {
  using In = scalar::Number<T>;
  const Lister<T, In, Table> list{table};
  table.template Add<T, Where, bool, In, In>();
  if constexpr (scalar::kIsComplex<In>) {
    namespace z = of_complex;
    using R = scalar::RealOf<In>;
    table.template Add<R, z::Complex, R, R>();
    list.template Unary<z::Neg, z::Abs, z::Exp, z::Log, z::Sqrt>();
    list.template Unary<z::Real, z::Imag, z::Angle, z::Conj>();
    list.template Binary<z::Add, z::Sub, z::Mul, z::Div, z::Pow, z::Equal>();
  } else if constexpr (static_cast<T>(2) == static_cast<T>(1)) {
    list.template Unary<Not>();
    list.template Binary<And, Or, Equal>();
  } else {
    list.template Unary<Neg, Abs, Sign>();
    list.template Binary<Add, Sub, Mul, Div, Mod, Pow, Max, Min, Equal, Less, Greater>();
    if constexpr (kIsInteger<T>) {
      list.template Binary<BitwiseAnd>();
    } else {
      list.template Unary<Exp, Log, Sqrt, Floor, Round, Erf, Relu, Sigmoid, Softplus, Gelu>();
      list.template Unary<Sin, Cos, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh>();
      list.template Unary<Expm1, Log1p>();
      list.template Binary<UniformOfWords>();
    }
  }
}

}  // namespace cofactor::functions
