#include "cofactor/ops/index/kernels.h"

#include "cofactor/ops/index/cuda/launch.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {

void RegisterIndexKernels(Registry& registry) {
  RegisterIndexLoops(
      registry, DeviceKind::kCuda,
      {[](const GatherProblem& p, Stream& stream, int) { LaunchGather(p, NativeStream(stream)); },
       [](const ScatterProblem& p, Stream& stream, int) {
         LaunchScatter(p, NativeStream(stream));
       }});
}

}  // namespace cofactor::cuda
