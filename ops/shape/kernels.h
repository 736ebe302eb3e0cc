#pragma once

#include "cofactor/ops/shape/copy.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

using CopyLoop = void (*)(const StridedCopy&, Stream&, int threads);

// Transpose, Expand, Slice, Concat, Pad and the windows, as strided copies.
void RegisterCopyKernels(Registry& registry, DeviceKind device, CopyLoop loop);

}  // namespace cofactor
