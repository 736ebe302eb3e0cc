#pragma once

#include "cofactor/ops/nn/problem.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

using RowLoop = void (*)(const RowProblem&, Stream&, int threads);

// Softmax, LogSoftmax and LayerNormalization, for one type.
void RegisterRowKernels(Registry& registry, DeviceKind device, DType dtype, RowLoop loop);

SamplingProblem SamplingProblemOf(const KernelRequest& request);

}  // namespace cofactor
