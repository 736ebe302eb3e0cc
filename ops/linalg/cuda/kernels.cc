// Chooses a tier.
#include "cofactor/ops/linalg/decomposition/cuda/library.h"
#include "cofactor/ops/linalg/decomposition/cuda/tiers.h"
#include "cofactor/ops/linalg/elimination/cuda/group_sizes.h"
#include "cofactor/ops/linalg/elimination/cuda/library_solver.h"
#include "cofactor/ops/linalg/elimination/cuda/lu_tiers.h"
#include "cofactor/ops/linalg/elimination/cuda/triangular_tiles.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/session/placement.h"

namespace cofactor::cuda {
namespace {

// Calls launch(problem, arguments..., stream).
template <class Problem, class... Parameters>
Solver<Problem> OneLaunch(void (*launch)(const Problem&, Parameters...), auto... arguments) {
  return {[=](const Problem& problem, const KernelArgs& args) {
    launch(problem, arguments..., NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

template <class T>
absl::StatusOr<LuSolver> ChooseLuTier(const LuProblem& p, const KernelRequest& request) {
  const bool square = p.m == p.n && p.n > 0;
  if (square && p.n <= MaxThreadOrder<T>(p.task) &&
      (!HasRightHandSide(p.task) || Index{p.n} * p.k <= kMaxThreadRhsElements))
    return OneLaunch(LaunchThreadLu<T>);
  if (square && p.n <= MaxWarpOrder<T>(p.task) && p.IsDense(LuProblem::kA)) {
    if (p.task == LuTask::kCholesky) return OneLaunch(LaunchWarpCholesky<T>);
    if (p.task == LuTask::kTriangularSolve) {
      if (p.k <= (p.n <= 16 ? 16 : kMaxWarpColumns)) return OneLaunch(LaunchWarpTriangularSolve<T>);
    } else if (p.k <= kMaxWarpColumns && p.task != LuTask::kCofactor && !p.options.transposed) {
      return OneLaunch(LaunchWarpLu<T>);
    }
  }
  if (SuitsTiledTriangularSolve(p)) return OneLaunch(LaunchTiledTriangularSolve<T>);
  CudaProvider& provider = AsCuda(request.provider);
  const int shared_bytes = provider.max_shared_bytes();
  if (p.task == LuTask::kInverse) {
    if (p.n <= kMaxTileOrder<T> && int{sizeof(T)} * p.n * p.n + kMaxTileBytes <= shared_bytes)
      return OneLaunch(LaunchTileInverse<T>, shared_bytes);
  } else if (p.steps() <= kMaxGroupOrder &&
             PaddedGroupBytes(GroupLayout<T>(p).bytes) <= shared_bytes) {
    return OneLaunch(LaunchGroupLu<T>, shared_bytes);
  }
  return LibrarySolver<T>(p, provider);
}

// A block is slow for one long matrix, but many run at once. cuSOLVER takes them in turn, except in
// Eigh.
template <class T>
bool BlocksBeatLibrary(const DecompositionProblem& p) {
  if (p.shape.task != Decomposition::kEigh) return p.shape.rows() <= 1024 * p.count;
  return p.shape.n <= (sizeof(T) == 4 && p.count >= 512 ? 48 : 24);
}

template <class T>
absl::StatusOr<DecompositionSolver> ChooseDecompositionTier(const DecompositionProblem& p,
                                                            const KernelRequest& request) {
  const DecompositionShape& s = p.shape;
  CudaProvider& provider = AsCuda(request.provider);
  if (s.task != Decomposition::kEig && s.steps() > 0) {
    if (s.m == s.n && s.n >= kMinThreadDecomposition && s.n <= MaxThreadDecomposition<T>(s.task))
      return OneLaunch(LaunchThreadDecomposition<T>);
    const int shared_bytes = provider.max_shared_bytes();
    if (p.count >= 2048 && s.WorkElements() * sizeof(T) <= kMaxWarpWorkBytes)
      return OneLaunch(LaunchWarpDecomposition<T>);
    if (s.WorkElements(kBlockSubgroup) <= shared_bytes / Index{sizeof(T)} &&
        BlocksBeatLibrary<T>(p))
      return OneLaunch(LaunchBlockDecomposition<T>, shared_bytes);
  }
  return LibraryDecomposition<T>(p, provider);
}

// cuSOLVER takes about a millisecond for the smallest matrix, and LAPACK some microseconds.
KernelFactory WithSmallEigOnCpu(const KernelFactory& on_gpu) {
  constexpr int64_t kMaxOrderOnCpu = 128;
  return [on_gpu](const KernelRequest& request) {
    return request.inputs[0].shape.back() <= kMaxOrderOnCpu ? KernelOnCpu(request)
                                                            : on_gpu(request);
  };
}

}  // namespace

void RegisterLinalgKernels(Registry& registry) {
  BlasTypes::ForEach([&]<class T>() {
    RegisterLuKernels(registry, DeviceKind::kCuda, DTypeOf<T>(), ChooseLuTier<T>);
    RegisterDecompositionKernels(registry, DeviceKind::kCuda, DTypeOf<T>(),
                                 ChooseDecompositionTier<T>);
    const KernelFactory* eig =
        registry.FindKernel(*Registry::Default().FindOp("Eig"), DeviceKind::kCuda, DTypeOf<T>());
    registry.AddKernel("Eig", DeviceKind::kCuda, DTypeOf<T>(), WithSmallEigOnCpu(*eig));
  });
}

}  // namespace cofactor::cuda
