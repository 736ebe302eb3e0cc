// The small tier for every task: a block for each matrix, which lies in shared memory.
#include "cofactor/ops/linalg/cuda/block_engine.cuh"
#include "cofactor/ops/linalg/cuda/lu_tiers.h"

namespace cofactor::cuda {
namespace {

template <LuTask kTask, class T>
__global__ void BlockLuKernel(const __grid_constant__ LuProblem p,
                              const __grid_constant__ LuLayout layout) {
  extern __shared__ double2 shared_words[];
  for (Index item = blockIdx.x; item < p.count(); item += gridDim.x) {
    const BlockEngine<kTask, T> engine{p, {p, layout, reinterpret_cast<char*>(shared_words), item}};
    scalar::RunLuSteps<kTask>(p, engine);
  }
}

}  // namespace

template <class T>
void LaunchBlockLu(const LuProblem& problem, int max_shared_bytes, cudaStream_t stream) {
  const LuLayout layout = BlockLayout<T>(problem);
  const auto warps =
      static_cast<unsigned>(std::clamp<Index>(layout.bytes / sizeof(T) / 1024, 1, 16));
  VisitTask(problem.task, [&]<LuTask kTask>() {
    const auto kernel = BlockLuKernel<kTask, scalar::Number<T>>;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes);
    kernel<<<BlocksFor(problem.count(), 1), dim3(kWarpSize, warps), layout.bytes, stream>>>(problem,
                                                                                            layout);
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchBlockLu);

}  // namespace cofactor::cuda
