#pragma once

#include "cofactor/ops/elementwise/cpu/dense_loop.h"
#include "cofactor/ops/elementwise/kernel.h"

namespace cofactor::cpu {

// Gives the loop the inputs that broadcast as dense copies, a small block at a time. `cycles` is a
// rough cost of one element.
KernelFactory BroadcastingKernel(DenseLoop loop, Index cycles = 1);

}  // namespace cofactor::cpu
