#pragma once

#include "cofactor/ops/elementwise/kernel.h"

namespace cofactor::cpu {

// An elementwise function of arrays of one length. The output may be one of the inputs.
using DenseLoop = void (*)(const void* const* inputs, void* output, Index count);

// Vectorised float32 versions of the functions that neural networks spend their time in.
struct Activation {
  const char* op;
  DenseLoop apply;
};

// With this machine's widest vectors.
std::vector<Activation> Activations();

// Gives the loop the inputs that broadcast as dense copies, a small block at a time. `cycles` is a
// rough cost of one element.
KernelFactory BroadcastingKernel(DenseLoop loop, Index cycles = 1);

}  // namespace cofactor::cpu
