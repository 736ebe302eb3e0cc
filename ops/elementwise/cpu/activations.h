// Vectorised float32 versions of the functions that neural networks spend their time in.
#pragma once

#include <vector>

#include "cofactor/ops/elementwise/cpu/dense_loop.h"

namespace cofactor::cpu {

struct Activation {
  const char* op;
  DenseLoop apply;
};

// With this machine's widest vectors.
std::vector<Activation> Activations();

}  // namespace cofactor::cpu
