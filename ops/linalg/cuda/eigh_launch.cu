#include "cofactor/ops/linalg/cuda/eigh_launch.h"
#include "cofactor/ops/linalg/eigh_steps.h"
#include "cofactor/ops/linalg/lanes/jacobi-inl.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

// Rotations, not memory, take the time, so a thread reads and writes its matrix itself. Blocks are
// small, to spread a modest batch over the whole GPU.
constexpr int kThreadsPerBlock = 64;

template <int kOrder, class T>
__global__ void __launch_bounds__(kThreadsPerBlock)
    ThreadEighKernel(const __grid_constant__ EighProblem p) {
  constexpr int kSize = kOrder * kOrder;
  const Index item = Index{blockIdx.x} * kThreadsPerBlock + threadIdx.x;
  if (item >= p.count) return;
  T a[kSize];
  T vectors[kSize];
#pragma unroll
  for (int e = 0; e < kSize; ++e) a[e] = static_cast<const T*>(p.a)[item * kSize + e];
  const T info =
      scalar::JacobiEigh<T>{kOrder, {a, kOrder}, {vectors, kOrder}, p.vectors != nullptr}.Run(
          p.upper);
  p.SetInfo(item, static_cast<int>(info));
#pragma unroll
  for (int i = 0; i < kOrder; ++i)
    static_cast<T*>(p.values)[item * kOrder + i] = a[i * (kOrder + 1)];
  if (p.vectors == nullptr) return;
#pragma unroll
  for (int e = 0; e < kSize; ++e) static_cast<T*>(p.vectors)[item * kSize + e] = vectors[e];
}

template <class T, int kOrder = kMaxJacobiOrder>
void LaunchEighForOrder(const EighProblem& p, cudaStream_t stream) {
  if constexpr (kOrder > 1) {
    if (p.n < kOrder) return LaunchEighForOrder<T, kOrder - 1>(p, stream);
  }
  ThreadEighKernel<kOrder, T>
      <<<BlocksFor(p.count, kThreadsPerBlock), kThreadsPerBlock, 0, stream>>>(p);
}

enum class EighStep { kMeasure, kLoad, kStore };

// A thread for each row or column; one for an empty matrix, to set its `info`.
template <EighStep kStep, class T>
struct EighLine {
  __device__ void operator()(Index thread) const {
    const Index slot = thread / max(p.n, 1);
    const auto line = static_cast<int>(thread % max(p.n, 1));
    const EighSteps<T> steps{p, min(chunk.first + slot, p.count - 1),
                             chunk.matrices + slot * p.n * p.n, chunk.values + slot * p.n,
                             chunk.row_magnitudes + slot * p.n};
    if constexpr (kStep == EighStep::kMeasure) steps.MeasureRow(line);
    if constexpr (kStep == EighStep::kLoad) steps.LoadRow(line);
    if constexpr (kStep == EighStep::kStore)
      steps.StoreColumn(line, p.n > 0 ? chunk.library_info[slot] : 0);
  }

  EighProblem p;
  EighChunk<T> chunk;
};

}  // namespace

template <class T>
void LaunchThreadEigh(const EighProblem& problem, cudaStream_t stream) {
  LaunchEighForOrder<T>(problem, stream);
}

template <class T>
void LaunchEighLoad(const EighProblem& problem, const EighChunk<T>& chunk, cudaStream_t stream) {
  ForEach(chunk.capacity * problem.n, EighLine<EighStep::kMeasure, T>{problem, chunk}, stream);
  ForEach(chunk.capacity * problem.n, EighLine<EighStep::kLoad, T>{problem, chunk}, stream);
}

template <class T>
void LaunchEighStore(const EighProblem& problem, const EighChunk<T>& chunk, cudaStream_t stream) {
  const Index items = std::min(chunk.capacity, problem.count - chunk.first);
  ForEach(items * std::max(problem.n, 1), EighLine<EighStep::kStore, T>{problem, chunk}, stream);
}

template void LaunchThreadEigh<float>(const EighProblem&, cudaStream_t);
template void LaunchThreadEigh<double>(const EighProblem&, cudaStream_t);
template void LaunchEighLoad(const EighProblem&, const EighChunk<float>&, cudaStream_t);
template void LaunchEighLoad(const EighProblem&, const EighChunk<double>&, cudaStream_t);
template void LaunchEighStore(const EighProblem&, const EighChunk<float>&, cudaStream_t);
template void LaunchEighStore(const EighProblem&, const EighChunk<double>&, cudaStream_t);

}  // namespace cofactor::cuda
