#pragma once

#include "cofactor/runtime/portable.h"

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

}  // namespace cofactor
