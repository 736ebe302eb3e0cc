#include "cofactor/ops/linalg/cuda/eigh_tiers.h"

#include "cofactor/ops/linalg/cuda/eigh_launch.h"
#include "cofactor/runtime/arena_layout.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::cuda {
namespace {

// cuSOLVER's workspace grows with the batch, and its offsets have 32 bits. Chunks are of equal
// size.
Index EighChunkCapacity(const EighProblem& p) {
  const Index most =
      std::clamp<Index>((Index{1} << 24) / std::max<Index>(Index{p.n} * p.n, 1), 1, 8192);
  const Index chunks = (p.count + most - 1) / most;
  return (p.count + chunks - 1) / chunks;
}

template <class T>
absl::StatusOr<EighSolver> ByCusolver(const EighProblem& shape, const KernelRequest& request) {
  const Index n = shape.n;
  const Index capacity = EighChunkCapacity(shape);
  // Both of cuSOLVER's calls begin alike.
  const auto call = [n, job = request.outputs[1].present() ? CUSOLVER_EIG_MODE_VECTOR
                                                           : CUSOLVER_EIG_MODE_NOVECTOR](
                        CudaStream& stream, auto function, T* matrices, T* values, auto... rest) {
    if (n == 0) return absl::OkStatus();
    COFACTOR_ASSIGN_OR_RETURN(cusolverDnHandle_t solver, stream.Solver());
    const cudaDataType type = ForType<T>(CUDA_R_32F, CUDA_R_64F);
    return Check(function(solver, nullptr, job, CUBLAS_FILL_MODE_LOWER, n, type, matrices, n, type,
                          values, type, rest...));
  };
  size_t device_bytes = 0;
  size_t host_bytes = 0;
  COFACTOR_RETURN_IF_ERROR(AsCuda(request.provider).Query([&](CudaStream& stream) {
    return call(stream, cusolverDnXsyevBatched_bufferSize, nullptr, nullptr, &device_bytes,
                &host_bytes, capacity);
  }));

  ArenaLayout arena;
  const size_t matrices = arena.Allocate(capacity * n * n * sizeof(T));
  const size_t values = arena.Allocate(2 * capacity * n * sizeof(T));
  const size_t info = arena.Allocate(capacity * sizeof(int));
  const size_t library = arena.Allocate(device_bytes);
  const auto run = [=](const EighProblem& p, const KernelArgs& args) {
    T* const lines = reinterpret_cast<T*>(args.workspace + values);
    EighChunk<T> chunk{reinterpret_cast<T*>(args.workspace + matrices), lines, lines + capacity * n,
                       reinterpret_cast<int*>(args.workspace + info),   0,     capacity};
    for (; chunk.first < p.count; chunk.first += capacity) {
      LaunchEighLoad(p, chunk, NativeStream(args.stream));
      COFACTOR_RETURN_IF_ERROR(call(AsCuda(args.stream), cusolverDnXsyevBatched, chunk.matrices,
                                    chunk.values, args.workspace + library, device_bytes,
                                    args.host_workspace, host_bytes, chunk.library_info, capacity));
      LaunchEighStore(p, chunk, NativeStream(args.stream));
    }
    return absl::OkStatus();
  };
  return EighSolver{run, arena.size(), host_bytes};
}

}  // namespace

template <class T>
absl::StatusOr<EighSolver> ChooseEighTier(const EighProblem& problem,
                                          const KernelRequest& request) {
  if (problem.n == 0 || problem.n > kMaxJacobiOrder) return ByCusolver<T>(problem, request);
  return EighSolver{[](const EighProblem& p, const KernelArgs& args) {
    LaunchThreadEigh<T>(p, NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

template absl::StatusOr<EighSolver> ChooseEighTier<float>(const EighProblem&, const KernelRequest&);
template absl::StatusOr<EighSolver> ChooseEighTier<double>(const EighProblem&,
                                                           const KernelRequest&);

}  // namespace cofactor::cuda
