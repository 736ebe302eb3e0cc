#include "cofactor/ops/shape/kernels.h"

#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/cuda/launch.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {

void RegisterShapeKernels(Registry& registry) {
  RegisterCopyKernels(
      registry, DeviceKind::kCuda,
      [](const StridedCopy& copy, Stream& stream, int) { LaunchCopy(copy, NativeStream(stream)); });
}

}  // namespace cofactor::cuda
