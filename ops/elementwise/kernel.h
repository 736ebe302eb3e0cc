// The part of an elementwise kernel that both devices share.
#pragma once

#include "cofactor/ops/elementwise/problem.h"
#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor {

using ElementwiseLoop = std::function<void(const ElementwiseProblem&, Stream&, int threads)>;

KernelFactory ElementwiseKernel(ElementwiseLoop loop);

}  // namespace cofactor
