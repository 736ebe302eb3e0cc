#pragma once

#include "cofactor/runtime/kernel/strided.h"

namespace cofactor {

enum class RowFunction { kSoftmax, kLogSoftmax, kLayerNormalization };

// Normalises each row of a matrix. The output may be the input.
struct RowProblem {
  RowFunction function;
  Index rows, length;
  double epsilon = 0;
  const void* input = nullptr;
  const void* scale = nullptr;
  const void* bias = nullptr;  // may be null
  void* output = nullptr;
};

// y[item][channel][point], from x[item][channel][height][width] and grid[item][point][2].
struct SamplingProblem {
  Index items, channels, points;
  int height, width;
  bool align_corners;
  bool zeros;  // beyond the image, and not its border
};

}  // namespace cofactor
