#include "cofactor/ops/reduce/cuda/launch.h"
#include "cofactor/ops/reduce/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {

void RegisterReduceKernels(Registry& registry) {
  for (const ReduceLauncher& launcher : ReduceLaunchers()) {
    const auto loop = [launcher](const ReduceProblem& problem, const KernelArgs& args, int) {
      launcher.launch(problem, args.workspace, NativeStream(args.stream));
    };
    AddReduceKernel(registry, launcher.op, DeviceKind::kCuda, launcher.dtype, loop,
                    kMaxPartialTotals * sizeof(std::complex<double>));
  }
  for (const CumulativeLauncher& launcher : CumulativeLaunchers()) {
    const auto loop = [launcher](const CumulativeProblem& problem, Stream& stream, int) {
      launcher.launch(problem, NativeStream(stream));
    };
    registry.AddKernel(launcher.op, DeviceKind::kCuda, launcher.dtype, CumulativeKernel(loop));
  }
}

}  // namespace cofactor::cuda
