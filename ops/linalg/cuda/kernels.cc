#include "cofactor/ops/linalg/cuda/eigh_tiers.h"
#include "cofactor/ops/linalg/cuda/library_solver.h"
#include "cofactor/ops/linalg/cuda/lu_tiers.h"
#include "cofactor/ops/register.h"

namespace cofactor::cuda {
namespace {

LuSolver OneLaunch(std::function<void(const LuProblem&, cudaStream_t)> launch) {
  return {[launch = std::move(launch)](const LuProblem& problem, const KernelArgs& args) {
    launch(problem, NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

template <class T>
absl::StatusOr<LuSolver> ChooseTier(const LuProblem& p, const KernelRequest& request) {
  const bool square = p.m == p.n && p.n > 0;
  if (square && p.n <= kMaxThreadOrder && Index{p.n} * p.k <= kMaxThreadRhsElements)
    return OneLaunch(LaunchThreadLu<T>);
  if (square && p.n <= kMaxWarpOrder && p.k <= kMaxWarpColumns && p.IsDense(LuProblem::kA) &&
      (p.task == LuTask::kInverse || p.task == LuTask::kSolve)) {
    return OneLaunch(LaunchWarpLu<T>);
  }
  if (square && p.n <= kMaxWarpOrder && p.task == LuTask::kCholesky)
    return OneLaunch(LaunchWarpCholesky<T>);
  CudaProvider& provider = AsCuda(request.provider);
  const int shared_bytes = provider.max_shared_bytes();
  if (BlockLayout<T>(p).bytes <= shared_bytes && p.steps() <= kMaxBlockOrder) {
    return OneLaunch([=](const LuProblem& problem, cudaStream_t stream) {
      LaunchBlockLu<T>(problem, shared_bytes, stream);
    });
  }
  return LibrarySolver<T>(p, provider);
}

}  // namespace

void RegisterLinalgKernels(Registry& registry) {
  Types<float, double>::ForEach([&]<class T>() {
    RegisterLuKernels(registry, DeviceKind::kCuda, DTypeOf<T>(), ChooseTier<T>);
    registry.AddKernel("Eigh", DeviceKind::kCuda, DTypeOf<T>(),
                       std::bind_front(EighKernel, ChooseEighTier<T>));
  });
}

}  // namespace cofactor::cuda
