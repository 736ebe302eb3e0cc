// The operators of neural networks that have kernels of their own, for speed.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

inline Value Softmax(Value x, int64_t axis = -1) { return Apply("Softmax", {x}, {{"axis", axis}}); }
inline Value LogSoftmax(Value x, int64_t axis = -1) {
  return Apply("LogSoftmax", {x}, {{"axis", axis}});
}

// (x − mean)/√(variance + epsilon)·scale + bias, over the axes from `axis` on. The bias is
// optional.
inline Value LayerNormalization(Value x, Value scale, Value bias, int64_t axis = -1,
                                double epsilon = 1e-5F) {
  return Apply("LayerNormalization", {x, scale, bias}, {{"axis", axis}, {"epsilon", epsilon}});
}

// The mean and the population variance over some axes, which are kept with size 1.
struct Moments {
  Moments(Value x, const Ints& axes);

  Value mean;
  Value deviations;  // x − mean
  Value variance;
};

// The axes from `first` on, for a `first` in [-rank, rank).
Ints AxesFrom(int64_t first, int rank);

}  // namespace cofactor
