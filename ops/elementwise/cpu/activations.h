// Vectorised float32 versions of the functions that neural networks spend their time in.
#pragma once

#include <vector>

#include "cofactor/runtime/portable.h"

namespace cofactor::cpu {

struct Activation {
  const char* op;
  void (*apply)(const float* x, float* y, Index count);
};

// With this machine's widest vectors.
std::vector<Activation> Activations();

}  // namespace cofactor::cpu
