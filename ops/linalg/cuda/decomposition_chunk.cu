// The steps around cuSOLVER, with a thread for each column.
#include "cofactor/ops/linalg/cuda/decomposition_tiers.h"
#include "cofactor/ops/linalg/decomposition_item.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

enum class ChunkStep { kMeasure, kLoad, kFinish };

template <ChunkStep kStep, Decomposition kTask, class T>
struct ChunkLine {
  __device__ void operator()(Index thread) const {
    const Index slot = thread / lines;
    const auto j = static_cast<int>(thread % lines);
    const scalar::LibraryItem<kTask, T> item(p, min(chunk.first + slot, p.count - 1), chunk.work,
                                             chunk.capacity, slot);
    if constexpr (kStep == ChunkStep::kMeasure) item.Measure(j);
    if constexpr (kStep == ChunkStep::kLoad) item.Load(j, item.Largest());
    if constexpr (kStep == ChunkStep::kFinish)
      item.Finish(j, item.Largest(), p.shape.steps() == 0 || chunk.library_info[slot] == 0);
  }

  DecompositionProblem p;
  DecompositionChunk chunk;
  int lines;
};

}  // namespace

template <class T>
void LaunchChunkLoad(const DecompositionProblem& problem, const DecompositionChunk& chunk,
                     cudaStream_t stream) {
  using N = scalar::Number<T>;
  const int lines = problem.shape.columns();
  VisitDecomposition(problem.shape.task, [&]<Decomposition kTask>() {
    ForEach(chunk.capacity * lines, ChunkLine<ChunkStep::kMeasure, kTask, N>{problem, chunk, lines},
            stream);
    ForEach(chunk.capacity * lines, ChunkLine<ChunkStep::kLoad, kTask, N>{problem, chunk, lines},
            stream);
  });
}

template <class T>
void LaunchChunkFinish(const DecompositionProblem& problem, const DecompositionChunk& chunk,
                       cudaStream_t stream) {
  using N = scalar::Number<T>;
  const Index items = std::min(chunk.capacity, problem.count - chunk.first);
  VisitDecomposition(problem.shape.task, [&]<Decomposition kTask>() {
    const int lines = scalar::LibraryItem<kTask, N>::FinishedLines(problem.shape);
    ForEach(items * lines, ChunkLine<ChunkStep::kFinish, kTask, N>{problem, chunk, lines}, stream);
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchChunkLoad);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchChunkFinish);

}  // namespace cofactor::cuda
