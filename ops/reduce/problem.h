// Reductions as both devices see them.
#pragma once

#include <limits>
#include <type_traits>

#include "cofactor/runtime/dtype.h"
#include "cofactor/runtime/strided.h"

namespace cofactor {

// output[i] combines input[kept(i) + reduced(j)] over all j.
struct ReduceProblem {
  Strided<1> kept;
  Strided<1> reduced;
  const void* input = nullptr;
  void* output = nullptr;
};

template <class T>
struct SumReducer {
  using Element = T;
  // Wide, so that a long sum of floats stays accurate; unsigned, so that integers wrap.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  static constexpr const char* kName = "ReduceSum";
  static constexpr Total kStart = 0;
  static COFACTOR_PORTABLE Total Combine(Total a, Total b) { return a + b; }
};

template <class T>
struct MaxReducer {
  using Element = T;
  using Total = T;
  static constexpr const char* kName = "ReduceMax";
  static constexpr Total kStart = std::is_floating_point_v<T> ? -std::numeric_limits<T>::infinity()
                                                              : std::numeric_limits<T>::lowest();
  static COFACTOR_PORTABLE Total Combine(Total a, Total b) {
    if (a >= b) return a;
    return a < b ? b : a + b;  // NaN
  }
};

template <class... Ts>
using ReducersFor = Types<SumReducer<Ts>..., MaxReducer<Ts>...>;
using Reducers = ReducersFor<float, double, int32_t, int64_t>;

}  // namespace cofactor
