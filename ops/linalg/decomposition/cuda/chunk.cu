// The steps around cuSOLVER, with a warp for each column, or in Eig a thread.
#include "cofactor/ops/linalg/decomposition/cuda/subgroup.cuh"
#include "cofactor/ops/linalg/decomposition/cuda/tiers.h"
#include "cofactor/ops/linalg/decomposition/item.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

// cuSOLVER's Eigh and Svd lose orthogonality where the squares of a column are subnormal. So the
// elements are scaled up by this, and those that are smaller than the largest by as much become
// zero.
constexpr int kHeadroom = 1 << 30;

// Rounding also leaves such columns of a matrix like that of all ones, each smaller than the last.
// Changing some last bits breaks the pattern.
template <class Subgroup, class T, class R>
__device__ void KeepSquaresInRange(scalar::View<T> a, int rows, int j, R largest) {
  constexpr R kNegligible = scalar::ByPrecision<R>(0x1p-30, 0x1p-100);
  constexpr R kNext = 1 + scalar::ByPrecision<R>(0x1p-23, 0x1p-52);
  for (int i = Subgroup::first(); i < rows; i += Subgroup::size()) {
    if (i == j) continue;
    const unsigned mixed = (i * 0x9e3779b1U) ^ (j * 0x85ebca6bU);
    const bool changed = (mixed ^ mixed >> 15) * 0xc2b2ae35U >> 31;
    a(i, j) = scalar::LargerPart(a(i, j)) < largest * kNegligible
                  ? T{}
                  : a(i, j) * (changed ? kNext : R{1});
  }
}

enum class ChunkStep { kMeasure, kLoad, kFinish };

template <ChunkStep kStep, Decomposition kTask, class T>
struct ChunkLine {
  using Subgroup =
      std::conditional_t<kTask == Decomposition::kEig, scalar::Solo, LaneSubgroup<kWarpSize>>;

  void Launch(Index items, cudaStream_t stream) const {
    ForEach(items * lines * Subgroup::size(), *this, stream);
  }

  __device__ void operator()(Index thread) const {
    const Index slot = thread / Subgroup::size() / lines;
    const auto j = static_cast<int>(thread / Subgroup::size() % lines);
    const scalar::LibraryItem<kTask, T, Subgroup> item(p, min(chunk.first + slot, p.count - 1),
                                                       chunk.work, chunk.capacity, slot);
    if constexpr (kStep == ChunkStep::kMeasure) return item.Measure(j);
    constexpr bool kGuarded = kTask == Decomposition::kEigh || kTask == Decomposition::kSvd;
    const auto largest = item.Largest();
    const auto unit = largest / (kGuarded ? kHeadroom : 1);
    if constexpr (kStep == ChunkStep::kLoad) {
      item.Load(j, unit);
      if constexpr (kGuarded)
        KeepSquaresInRange<Subgroup>(item.work.a, p.shape.rows(), j, largest / item.Scale(j, unit));
    } else {
      item.Finish(j, unit, p.shape.steps() == 0 || chunk.library_info[slot] == 0);
    }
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
    ChunkLine<ChunkStep::kMeasure, kTask, N>{problem, chunk, lines}.Launch(chunk.capacity, stream);
    ChunkLine<ChunkStep::kLoad, kTask, N>{problem, chunk, lines}.Launch(chunk.capacity, stream);
  });
}

template <class T>
void LaunchChunkFinish(const DecompositionProblem& problem, const DecompositionChunk& chunk,
                       cudaStream_t stream) {
  using N = scalar::Number<T>;
  const Index items = std::min(chunk.capacity, problem.count - chunk.first);
  VisitDecomposition(problem.shape.task, [&]<Decomposition kTask>() {
    const int lines = scalar::LibraryItem<kTask, N>::FinishedLines(problem.shape);
    ChunkLine<ChunkStep::kFinish, kTask, N>{problem, chunk, lines}.Launch(items, stream);
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchChunkLoad);
COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchChunkFinish);

}  // namespace cofactor::cuda
