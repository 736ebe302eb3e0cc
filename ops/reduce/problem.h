// Reductions as both devices see them.
#pragma once

#include <limits>
#include <type_traits>

#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/runtime/kernel/strided.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor {

// output[i] combines input[kept(i) + reduced(j)] over all j.
struct ReduceProblem {
  Strided<1> kept;
  Strided<1> reduced;
  const void* input = nullptr;
  void* output = nullptr;
};

// Wide, so that a long sum of floats stays accurate; unsigned, so that integers wrap.
template <class T>
using WideTotal = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
constexpr T kHighest = std::is_floating_point_v<T> ? std::numeric_limits<T>::infinity()
                                                   : std::numeric_limits<T>::max();
template <class T>
constexpr T kLowest =
    std::is_floating_point_v<T> ? static_cast<T>(-kHighest<T>) : std::numeric_limits<T>::lowest();

// Defines a reducer of elements of T. Where T is std::complex, `Element` is what kernels compute
// in.
#define COFACTOR_REDUCER(Name, op, TotalType, start, combination)                    \
  template <class T>                                                                 \
  struct Name {                                                                      \
    using Element = scalar::Number<T>;                                               \
    using Total = TotalType;                                                         \
    static constexpr const char* kName = op;                                         \
    static constexpr DType kType = DTypeOf<T>();                                     \
    static COFACTOR_PORTABLE Total Start() { return start; }                         \
    static COFACTOR_PORTABLE Total Combine(Total a, Total b) { return combination; } \
  }

COFACTOR_REDUCER(SumReducer, "ReduceSum", WideTotal<T>, 0, a + b);
COFACTOR_REDUCER(ProdReducer, "ReduceProd", WideTotal<T>, 1, (a * b));
COFACTOR_REDUCER(ComplexProdReducer, "ReduceProd", Element, (Total{1, 0}), (a * b));
COFACTOR_REDUCER(MaxReducer, "ReduceMax", T, kLowest<T>, functions::Greatest(a, b));
COFACTOR_REDUCER(MinReducer, "ReduceMin", T, kHighest<T>, functions::Least(a, b));

#undef COFACTOR_REDUCER

template <class... Ts>
using ReducersFor =
    Types<SumReducer<Ts>..., ProdReducer<Ts>..., MaxReducer<Ts>..., MinReducer<Ts>...,
          ComplexProdReducer<std::complex<float>>, ComplexProdReducer<std::complex<double>>>;
using Reducers = ReducersFor<float, double, int32_t, int64_t>;

// Running totals along the middle axis of [lines / inner, size, inner].
struct CumulativeProblem {
  template <class Reducer, class T = Reducer::Element>
  COFACTOR_PORTABLE void RunLine(Index line) const {
    const Index first = line / inner * size * inner + line % inner;
    typename Reducer::Total total = Reducer::Start();
    for (Index i = 0; i < size; ++i) {
      const Index at = first + (reverse ? size - 1 - i : i) * inner;
      const auto before = total;
      total = Reducer::Combine(total, static_cast<const T*>(input)[at]);
      static_cast<T*>(output)[at] = static_cast<T>(exclusive ? before : total);
    }
  }

  Index lines, size, inner;
  bool exclusive, reverse;
  const void* input = nullptr;
  void* output = nullptr;
};

// Calls visit.template operator()<Reducer>(op) for each kernel of the cumulative operators.
template <class Visitor>
void ForEachCumulative(Visitor visit) {
  Types<float, double, int32_t, int64_t>::ForEach([&]<class T>() {
    visit.template operator()<SumReducer<T>>("CumSum");
    visit.template operator()<ProdReducer<T>>("CumProd");
  });
  visit.template operator()<ComplexProdReducer<std::complex<float>>>("CumProd");
  visit.template operator()<ComplexProdReducer<std::complex<double>>>("CumProd");
}

}  // namespace cofactor
