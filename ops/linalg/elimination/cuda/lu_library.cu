// The large tier's kernels: an engine for lu_steps-inl.h that makes each step a launch over a chunk
// of the batch, and leaves the arithmetic to the libraries.
#include "cofactor/ops/linalg/elimination/cuda/block_factor.cuh"
#include "cofactor/ops/linalg/elimination/cuda/inspect_pivots.cuh"
#include "cofactor/ops/linalg/elimination/cuda/lu_tiers.h"

namespace cofactor::cuda {
namespace {

using scalar::LuItem;
using scalar::LuStep;

template <LuTask kTask, class T>
struct ChunkItems {
  __device__ LuItem<kTask, T> operator[](Index i) const {
    return {problem, chunk.layout, chunk.items + i * chunk.layout.bytes, chunk.first + i};
  }

  LuProblem problem;
  LuChunk chunk;
};

template <class Items>
struct Prepare {
  __device__ void operator()(Index i) const {
    items[i].state().largest = 0;
    items.chunk.matrices[i] = items[i].matrix().data;
    items.chunk.rhs[i] = items[i].rhs().data;
  }

  Items items;
};

template <class Items>
struct UnpackPivot {
  __device__ void operator()(Index e) const {
    const int steps = items.problem.steps();
    items[e / steps].pivots()[e % steps] = items.chunk.packed_pivots[e];
  }

  Items items;
};

// Follows one row of the factors back through the swaps. Later ones than its own do not move it.
template <LuTask kTask, class T>
struct TraceRow {
  __device__ void operator()(Index e) const {
    const auto item = items[e / items.problem.n];
    const auto i = static_cast<int>(e % items.problem.n);
    int row = item.pivots()[i] - 1;
    for (int k = i - 1; k >= 0; --k) row = item.pivots()[k] - 1 == row ? k : row;
    // For StoreInverseKernel, order() says where each row went.
    kTask == LuTask::kInverse ? item.order()[row] = i : item.order()[i] = row;
  }

  ChunkItems<kTask, T> items;
};

template <class Items>
struct MarkFailedMinor {
  __device__ void operator()(Index i) const {
    if (const int order = items.chunk.packed_pivots[i]; order > 0)
      items[i].matrix()(order - 1, order - 1) = {};
  }

  Items items;
};

// A block works on square tiles, so that a step that transposes still uses whole sectors of memory.
constexpr int kTile = 32;
constexpr int kWarpsPerTile = 8;

template <class Body>
__device__ void ForEachInTiles(int m, int n, Body body) {
  const Index across = (n + kTile - 1) / kTile;
  for (Index tile = blockIdx.x; tile < across * ((m + kTile - 1) / kTile); tile += gridDim.x) {
    const int j = static_cast<int>(tile % across) * kTile + threadIdx.x;
    const int top = static_cast<int>(tile / across) * kTile;
    for (int i = top + threadIdx.y; j < n && i < min(m, top + kTile); i += kWarpsPerTile)
      body(i, j);
  }
}

template <class T, class Items>
__global__ void MeasureKernel(const __grid_constant__ Items items, int m, int n) {
  const auto item = items[blockIdx.y];
  T largest = 0;
  ForEachInTiles(m, n, [&](int i, int j) { largest = max(largest, item.Magnitude(i, j)); });
  RaiseToGreatest(&item.state().largest, largest);
}

template <LuStep kStep, class Items>
__global__ void StepKernel(const __grid_constant__ Items items, int m, int n) {
  const auto item = items[blockIdx.y];
  ForEachInTiles(m, n, [&](int i, int j) { item.template Do<kStep>(i, j); });
}

// The threads of a warp write along a column, since strided reads cost less than strided writes.
template <class Items>
__global__ void LoadKernel(const __grid_constant__ Items items, int n, int m) {
  const auto item = items[blockIdx.y];
  ForEachInTiles(n, m, [&](int j, int i) { item.template Do<LuStep::kLoad>(i, j); });
}

// The libraries leave an inverse by rows, each in the order of the factors.
template <class T>
__global__ void StoreInverseKernel(const __grid_constant__ ChunkItems<LuTask::kInverse, T> items,
                                   int m, int n) {
  const auto item = items[blockIdx.y];
  const bool failed = item.failed();
  ForEachInTiles(m, n, [&](int i, int j) {
    item.result()[Index{i} * n + j] =
        failed ? scalar::NotANumber<T>() : item.rhs()(i, item.order()[j]);
  });
}

template <class Items>
__global__ void InspectKernel(const __grid_constant__ Items items) {
  InspectPivots<kWarpSize>(items[blockIdx.x], items.problem.steps());
}

template <LuTask kTask, class T>
__global__ void __launch_bounds__(kMaxGroup)
    BlockFactorKernel(const __grid_constant__ ChunkItems<kTask, T> items) {
  const LuItem<kTask, T> item = items[blockIdx.x];
  const int n = items.problem.n;
  BlockFactor<T>(item.matrix().data, n, n, n).Lu(item.pivots());
}

template <LuTask kTask, class T>
struct LibraryEngine {
  using Items = ChunkItems<kTask, T>;

  void Launch(void (*kernel)(Items, int, int), int m, int n) const {
    constexpr Index kBlocksToFillGpu = 4096;
    const Index tiles = Index{BlocksFor(m, kTile)} * BlocksFor(n, kTile);
    const dim3 grid(std::min<Index>(tiles, BlocksFor(kBlocksToFillGpu, items.chunk.count)),
                    items.chunk.count);
    kernel<<<grid, dim3(kTile, kWarpsPerTile), 0, stream>>>(items, m, n);
  }

  void Measure() const {
    cuda::ForEach(items.chunk.count, Prepare<Items>{items}, stream);
    Launch(MeasureKernel<scalar::RealOf<T>, Items>, items.problem.m, items.problem.n);
  }

  template <LuStep kStep>
  void ForEach(int m, int n) const {
    if constexpr (kStep == LuStep::kInspect) {
      InspectKernel<<<items.chunk.count, kWarpSize, 0, stream>>>(items);
    } else if constexpr (kStep == LuStep::kFindOrder && Factors(kTask)) {
      cuda::ForEach(Index{items.chunk.count} * items.problem.n, TraceRow<kTask, T>{items}, stream);
    } else if constexpr (kStep == LuStep::kLoad) {
      Launch(LoadKernel<Items>, n, m);
    } else if constexpr (kStep == LuStep::kStore && kTask == LuTask::kInverse) {
      Launch(StoreInverseKernel<T>, m, n);
    } else {
      Launch(StepKernel<kStep, Items>, m, n);
    }
  }

  void Factor() const {
    if constexpr (scalar::kIsComplex<T>) {
      // cuBLAS ranks complex pivots by their squared modulus, which also overflows.
      if (SuitsBatchedRoutines(items.problem))
        return BlockFactorKernel<<<items.chunk.count, kMaxGroup, 0, stream>>>(items);
    }
    calls.factor();
    cuda::ForEach(Index{items.chunk.count} * items.problem.steps(), UnpackPivot<Items>{items},
                  stream);
  }

  void Cholesky() const {
    calls.factor();
    cuda::ForEach(items.chunk.count, MarkFailedMinor<Items>{items}, stream);
  }

  void Substitute(scalar::Triangle t) const {
    calls.substitute(t.upper, t.transposed, t.unit_diagonal);
  }

  Items items;
  const LibraryCalls& calls;
  cudaStream_t stream;
};

}  // namespace

template <class T>
void LaunchLibraryLu(const LuProblem& problem, const LuChunk& chunk, const LibraryCalls& calls,
                     cudaStream_t stream) {
  VisitTask(problem.task, [&]<LuTask kTask>() {
    const LibraryEngine<kTask, scalar::Number<T>> engine{{problem, chunk}, calls, stream};
    scalar::RunLuSteps<kTask>(problem, engine);
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchLibraryLu);

}  // namespace cofactor::cuda
