#include "cofactor/ops/index/kernels.h"

#include "cofactor/ops/index/cuda/launch.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {

void RegisterIndexKernels(Registry& registry) {
  const auto gather = [](const IndexProblem& problem, const KernelArgs& args, int) {
    LaunchGather(problem, SizeOf(problem.dtype), NativeStream(args.stream));
  };
  const auto scatter = [](const IndexProblem& problem, const KernelArgs& args, int) {
    LaunchScatter(problem, args.workspace, NativeStream(args.stream));
  };
  RegisterIndexLoops(registry, DeviceKind::kCuda, {gather, scatter, ScatterWorkspaceBytes});
}

}  // namespace cofactor::cuda
