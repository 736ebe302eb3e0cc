// The arithmetic of the elementwise operators, for both devices. Integers wrap around.
#pragma once

#include "cofactor/ops/elementwise/complex_functions.h"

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

COFACTOR_UNARY(Neg, -a);
COFACTOR_UNARY(Abs, a > 0 ? a : 0 - a);
COFACTOR_UNARY(Sign, SignOf(a));
COFACTOR_UNARY(Exp, exp(a));
COFACTOR_UNARY(Log, log(a));
COFACTOR_UNARY(Sqrt, sqrt(a));
COFACTOR_UNARY(Not, !a);
COFACTOR_BINARY(Add, T, a + b);
COFACTOR_BINARY(Sub, T, a - b);
COFACTOR_BINARY(Mul, T, (a * b));
COFACTOR_BINARY(Div, T, Divide(a, b));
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

// Calls table.Add<T, Function, input types...>() for each function that takes the type T. Where T
// is std::complex, the inputs have the type that kernels compute in.
template <class T, class Table>
  requires scalar::kIsComplex<scalar::Number<T>>
void ListFor(Table& table) {
  using Z = scalar::Number<T>;
  using R = scalar::RealOf<Z>;
  table.template Add<T, Where, bool, Z, Z>();
  table.template Add<R, of_complex::Complex, R, R>();
  [&]<class... Unary>(Unary...) {
    (table.template Add<T, Unary, Z>(), ...);
  }(of_complex::Neg(), of_complex::Abs(), of_complex::Exp(), of_complex::Log(), of_complex::Sqrt(),
    of_complex::Real(), of_complex::Imag(), of_complex::Angle(), of_complex::Conj());
  [&]<class... Binary>(Binary...) { (table.template Add<T, Binary, Z, Z>(), ...); }(
      of_complex::Add(), of_complex::Sub(), of_complex::Mul(), of_complex::Div(),
      of_complex::Equal());
}

template <class T, class Table>
void ListFor(Table& table) {
  table.template Add<T, Equal, T, T>();
  table.template Add<T, Where, bool, T, T>();
  if constexpr (static_cast<T>(2) == static_cast<T>(1)) {
    table.template Add<T, Not, T>();
    table.template Add<T, And, T, T>();
    table.template Add<T, Or, T, T>();
  } else {
    table.template Add<T, Neg, T>();
    table.template Add<T, Abs, T>();
    table.template Add<T, Sign, T>();
    table.template Add<T, Add, T, T>();
    table.template Add<T, Sub, T, T>();
    table.template Add<T, Mul, T, T>();
    table.template Add<T, Div, T, T>();
    table.template Add<T, Less, T, T>();
    table.template Add<T, Greater, T, T>();
    if constexpr (!kIsInteger<T>) {
      table.template Add<T, Exp, T>();
      table.template Add<T, Log, T>();
      table.template Add<T, Sqrt, T>();
    }
  }
}

}  // namespace cofactor::functions
