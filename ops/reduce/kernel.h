#pragma once

#include "cofactor/ops/reduce/problem.h"
#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor {

using ReduceLoop = std::function<void(const ReduceProblem&, const KernelArgs&, int threads)>;

KernelFactory ReduceKernel(ReduceLoop loop, size_t workspace_bytes = 0);

using CumulativeLoop = std::function<void(const CumulativeProblem&, Stream&, int threads)>;

KernelFactory CumulativeKernel(CumulativeLoop loop);

}  // namespace cofactor
