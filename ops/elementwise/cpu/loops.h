#pragma once

#include "cofactor/ops/elementwise/dense_loop.h"
#include "cofactor/ops/elementwise/kernel.h"

namespace cofactor::cpu {

// Vectorised versions of the functions that networks and filters spend their time in.
struct Activation {
  const char* op;
  DType dtype;
  DenseLoop apply;
};

// With this machine's widest vectors.
std::vector<Activation> Activations();

// Gives the loop the inputs that broadcast as dense copies, a small block at a time. `cycles` is a
// rough cost of one element.
KernelFactory BroadcastingKernel(DenseLoop loop, Index cycles = 1);

}  // namespace cofactor::cpu
