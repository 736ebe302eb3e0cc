// The tiny and small tiers of Qr, Eigh and Svd. Arithmetic, not memory, takes the time, so threads
// read and write their matrices themselves.
#include "cofactor/ops/linalg/cuda/decomposition_tiers.h"
#include "cofactor/ops/linalg/decomposition_item.h"
#include "cofactor/ops/linalg/lanes/decomposition-inl.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

// Small, to spread a modest batch over the whole GPU.
constexpr int kThreadsPerBlock = 64;

template <Decomposition kTask, int kOrder, class T>
__global__ void __launch_bounds__(kThreadsPerBlock)
    ThreadDecompositionKernel(const __grid_constant__ DecompositionProblem p) {
  const Index item = Index{blockIdx.x} * kThreadsPerBlock + threadIdx.x;
  if (item >= p.count) return;
  const DecompositionShape shape = p.shape.Fixed(kTask, kOrder);
  T registers[DecompositionShape{kTask, kOrder, kOrder}.WorkElements()];
  const scalar::DecompositionSteps<kTask, T> steps{
      shape, {shape, registers, 1, 0, false}, scalar::OperandsOf<T>(p, item)};
  p.SetInfo(item, static_cast<int>(scalar::Decomposer<kTask, T>(steps).Run()));
}

template <Decomposition kTask, class T, int kOrder = kMaxThreadDecomposition>
void LaunchThreadsForOrder(const DecompositionProblem& p, cudaStream_t stream) {
  if constexpr (kOrder > kMinThreadDecomposition) {
    if (p.shape.n < kOrder) return LaunchThreadsForOrder<kTask, T, kOrder - 1>(p, stream);
  }
  ThreadDecompositionKernel<kTask, kOrder, T>
      <<<BlocksFor(p.count, kThreadsPerBlock), kThreadsPerBlock, 0, stream>>>(p);
}

// A block is one warp, of blockDim.y teams with blockDim.x members each.
struct WarpTeam {
  static __device__ int first() { return threadIdx.x; }
  static __device__ int size() { return blockDim.x; }
  static __device__ void Sync() { __syncwarp(); }
  template <class R>
  static __device__ R Greatest(R own) {
    for (int hop = 1; hop < size(); hop *= 2) own = max(own, __shfl_xor_sync(kWholeWarp, own, hop));
    return own;
  }
  static __device__ bool Anywhere(bool mask) { return __any_sync(kWholeWarp, mask); }
};

template <Decomposition kTask, class T>
__global__ void __launch_bounds__(kWarpSize)
    TeamDecompositionKernel(const __grid_constant__ DecompositionProblem p) {
  extern __shared__ double2 shared_words[];
  const DecompositionShape shape = p.shape.Fixed(kTask, 0);
  for (Index first = Index{blockIdx.x} * blockDim.y; first < p.count;
       first += Index{gridDim.x} * blockDim.y) {
    // A team past the end of the batch has to keep step, so it writes the last results again.
    const Index item = first + threadIdx.y;
    const scalar::DecompositionSteps<kTask, T> steps{
        shape,
        {shape, reinterpret_cast<T*>(shared_words), blockDim.y, threadIdx.y, false},
        scalar::OperandsOf<T>(p, min(item, p.count - 1))};
    const auto info = scalar::Decomposer<kTask, T, WarpTeam>(steps).Run();
    if (threadIdx.x == 0 && item < p.count) p.SetInfo(item, static_cast<int>(info));
    __syncwarp();
  }
}

// Calls visit.template operator()<kTask>() for a task that has these tiers.
template <class Visitor>
void VisitLaneTask(Decomposition task, Visitor visit) {
  VisitDecomposition(task, [&]<Decomposition kTask>() {
    if constexpr (kTask != Decomposition::kEig) visit.template operator()<kTask>();
  });
}

}  // namespace

template <class T>
void LaunchThreadDecomposition(const DecompositionProblem& problem, cudaStream_t stream) {
  VisitLaneTask(problem.shape.task, [&]<Decomposition kTask>() {
    LaunchThreadsForOrder<kTask, scalar::Number<T>>(problem, stream);
  });
}

template <class T>
void LaunchTeamDecomposition(const DecompositionProblem& problem, int max_shared_bytes,
                             cudaStream_t stream) {
  // A member for each pair of columns, and fewer teams where they would crowd out other warps.
  constexpr Index kSharedBytesPerWarp = 16 << 10;
  const Index bytes = problem.shape.WorkElements() * sizeof(T);
  int teams = kWarpSize;
  while (teams > 1 &&
         (2 * kWarpSize / teams < problem.shape.lines() || teams * bytes > kSharedBytesPerWarp))
    teams /= 2;
  VisitLaneTask(problem.shape.task, [&]<Decomposition kTask>() {
    const auto kernel = TeamDecompositionKernel<kTask, scalar::Number<T>>;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes);
    kernel<<<BlocksFor(problem.count, teams), dim3(kWarpSize / teams, teams), teams * bytes,
             stream>>>(problem);
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchThreadDecomposition);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchTeamDecomposition);

}  // namespace cofactor::cuda
