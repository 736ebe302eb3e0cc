#include "cofactor/ops/elementwise/cuda/launch.h"
#include "cofactor/ops/elementwise/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {

void RegisterElementwiseKernels(Registry& registry) {
  for (const ElementwiseLauncher& launcher : ElementwiseLaunchers()) {
    registry.AddKernel(
        launcher.op, DeviceKind::kCuda, launcher.dtype,
        ElementwiseKernel([launcher](const ElementwiseProblem& problem, Stream& stream, int) {
          launcher.launch(problem, NativeStream(stream));
        }));
  }
  registry.AddKernel("Cast", DeviceKind::kCuda, kAllTypes, [](const KernelRequest& request) {
    const DType from = request.inputs[0].dtype;
    const DType to = request.outputs[0].dtype;
    return ElementwiseKernel([=](const ElementwiseProblem& problem, Stream& stream, int) {
      LaunchCast(problem, from, to, NativeStream(stream));
    })(request);
  });
}

}  // namespace cofactor::cuda
