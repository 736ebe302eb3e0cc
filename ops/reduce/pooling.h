// MaxPool and AveragePool, as in ONNX but without padding. They are reductions whose
// outputs may share terms, so the kernels of reductions read their windows in place.
#pragma once

#include "cofactor/ops/shape/windows.h"

namespace cofactor {

struct Pooling {
  static Pooling Of(const Node& node) {
    return {node.Get<Ints>("kernel_shape"), WindowSteps::Of(node)};
  }

  // One pool for each axis. Applied in turn, they cover the same windows, and a copy of those of
  // one is far smaller: K times the input, and not K² or K³.
  std::vector<Pooling> AxisByAxis() const;
  // That copy, and the axes of it that run through one window.
  Value WindowsOf(Value x) const { return Windows(x, x.builder().Vector(window), steps); }
  Ints axes() const;

  Ints window;
  WindowSteps steps;
};

// Of x [batch, channels, D...]. A window that holds NaN gives NaN.
Value MaxPool(Value x, const Pooling& how);
Value AveragePool(Value x, const Pooling& how);

}  // namespace cofactor
