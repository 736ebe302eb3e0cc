// The tiny and small tiers of Qr, Eigh and Svd. Arithmetic, not memory, takes the time, so threads
// read and write their matrices themselves.
#include "cofactor/ops/linalg/decomposition/cuda/subgroup.cuh"
#include "cofactor/ops/linalg/decomposition/cuda/tiers.h"
#include "cofactor/ops/linalg/decomposition/item.h"
#include "cofactor/ops/linalg/decomposition/lanes/decomposition-inl.h"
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

template <Decomposition kTask, class T, int kOrder = MaxThreadDecomposition<T>(kTask)>
void LaunchThreadsForOrder(const DecompositionProblem& p, cudaStream_t stream) {
  if constexpr (kOrder > kMinThreadDecomposition) {
    if (p.shape.n < kOrder) return LaunchThreadsForOrder<kTask, T, kOrder - 1>(p, stream);
  }
  ThreadDecompositionKernel<kTask, kOrder, T>
      <<<BlocksFor(p.count, kThreadsPerBlock), kThreadsPerBlock, 0, stream>>>(p);
}

// A block is one warp, of blockDim.y groups with blockDim.x members each.
struct WarpGroup {
  using Subgroup = scalar::Solo;

  static __device__ int first() { return threadIdx.x; }
  static __device__ int size() { return blockDim.x; }
  static __device__ void Sync() { __syncwarp(); }
  static __device__ bool Everyone(bool mask) {
    const unsigned members = kWholeWarp >> (kWarpSize - size()) << (threadIdx.y * size());
    return (__ballot_sync(kWholeWarp, mask) & members) == members;
  }
  static __device__ bool Anywhere(bool mask) { return __any_sync(kWholeWarp, mask); }
};

template <Decomposition kTask, class T>
__global__ void __launch_bounds__(kWarpSize)
    WarpDecompositionKernel(const __grid_constant__ DecompositionProblem p) {
  extern __shared__ double2 shared_words[];
  const DecompositionShape shape = p.shape.Fixed(kTask, 0);
  for (Index first = Index{blockIdx.x} * blockDim.y; first < p.count;
       first += Index{gridDim.x} * blockDim.y) {
    // A group past the end of the batch has to keep step, so it writes the last results again.
    const Index item = first + threadIdx.y;
    const scalar::DecompositionSteps<kTask, T> steps{
        shape,
        {shape, reinterpret_cast<T*>(shared_words), blockDim.y, threadIdx.y, false},
        scalar::OperandsOf<T>(p, min(item, p.count - 1))};
    const auto info = scalar::Decomposer<kTask, T, WarpGroup>(steps).Run();
    if (threadIdx.x == 0 && item < p.count) p.SetInfo(item, static_cast<int>(info));
    __syncwarp();
  }
}

struct BlockGroup {
  using Subgroup = LaneSubgroup<kBlockSubgroup>;
  static constexpr int kMaxThreads = 512;

  static __device__ int first() { return threadIdx.x / kBlockSubgroup; }
  static __device__ int size() { return blockDim.x / kBlockSubgroup; }
  static __device__ void Sync() { __syncthreads(); }
  static __device__ bool Everyone(bool mask) { return __syncthreads_and(mask); }
  static __device__ bool Anywhere(bool mask) { return __syncthreads_or(mask); }
};

template <Decomposition kTask, class T>
__global__ void __launch_bounds__(BlockGroup::kMaxThreads)
    BlockDecompositionKernel(const __grid_constant__ DecompositionProblem p) {
  extern __shared__ double2 shared_words[];
  const DecompositionShape shape = p.shape.Fixed(kTask, 0);
  for (Index item = blockIdx.x; item < p.count; item += gridDim.x) {
    const scalar::DecompositionSteps<kTask, T, BlockGroup::Subgroup> steps{
        shape,
        {shape, reinterpret_cast<T*>(shared_words), 1, 0, false, kBlockSubgroup},
        scalar::OperandsOf<T>(p, item)};
    const auto info = scalar::Decomposer<kTask, T, BlockGroup>(steps).Run();
    if (threadIdx.x == 0) p.SetInfo(item, static_cast<int>(info));
    __syncthreads();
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
void LaunchWarpDecomposition(const DecompositionProblem& problem, cudaStream_t stream) {
  // A member for each pair of columns, and fewer groups where they would crowd out other warps.
  constexpr Index kSharedBytesPerWarp = 16 << 10;
  const Index bytes = problem.shape.WorkElements() * sizeof(T);
  int groups = kWarpSize;
  while (groups > 1 &&
         (2 * kWarpSize / groups < problem.shape.lines() || groups * bytes > kSharedBytesPerWarp))
    groups /= 2;
  VisitLaneTask(problem.shape.task, [&]<Decomposition kTask>() {
    WarpDecompositionKernel<kTask, scalar::Number<T>>
        <<<BlocksFor(problem.count, groups), dim3(kWarpSize / groups, groups), groups * bytes,
           stream>>>(problem);
  });
}

template <class T>
void LaunchBlockDecomposition(const DecompositionProblem& problem, int max_shared_bytes,
                              cudaStream_t stream) {
  const int pairs = scalar::Tournament{problem.shape.lines()}.pairs();
  const int threads = std::min<int>(BlocksFor(pairs * kBlockSubgroup, kWarpSize) * kWarpSize,
                                    BlockGroup::kMaxThreads);
  VisitLaneTask(problem.shape.task, [&]<Decomposition kTask>() {
    const auto kernel = BlockDecompositionKernel<kTask, scalar::Number<T>>;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes);
    kernel<<<BlocksFor(problem.count, 1), threads,
             problem.shape.WorkElements(kBlockSubgroup) * sizeof(T), stream>>>(problem);
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchThreadDecomposition);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchBlockDecomposition);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchWarpDecomposition);

}  // namespace cofactor::cuda
