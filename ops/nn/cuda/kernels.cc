#include "cofactor/ops/nn/kernels.h"

#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {

void RegisterNnKernels(Registry& registry) {
  Types<float, double>::ForEach([&]<class T>() {
    const RowLoop loop = [](const RowProblem& problem, Stream& stream, int) {
      LaunchRows<T>(problem, NativeStream(stream));
    };
    RegisterRowKernels(registry, DeviceKind::kCuda, DTypeOf<T>(), loop);
  });
}

}  // namespace cofactor::cuda
