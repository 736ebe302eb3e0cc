// The small tier for Inverse: a group for each matrix, which goes straight into its registers.
#include "cofactor/ops/linalg/elimination/cuda/lu_tiers.h"
#include "cofactor/ops/linalg/elimination/cuda/register_tile.cuh"

namespace cofactor::cuda {
namespace {

// The inverse follows this in shared memory, from where it is written out in order.
template <class T, class Tile>
struct InverseShared {
  Tile::Shared tile;
  T pivot_of_row[Tile::kMaxOrder];
  int row_at[Tile::kMaxOrder];
  int position_of[Tile::kMaxOrder];
};

template <class T, class Tile>
__global__ void __launch_bounds__(Tile::kMaxThreadsPerBlock)
    TileInverseKernel(const __grid_constant__ LuProblem p, int group_bytes) {
  ThreadGroup::ForEachItem(p.count(), group_bytes, [&](Index item, char* memory) {
    auto* const shared = reinterpret_cast<InverseShared<T, Tile>*>(memory);
    T* const inverse = reinterpret_cast<T*>(shared + 1);
    const int size = p.n * p.n;
    Tile tile(static_cast<const T*>(p.a) + item * size, p.n, shared->tile);
    const int info =
        tile.Invert(inverse, shared->pivot_of_row, shared->row_at, shared->position_of);
    T* const result = static_cast<T*>(p.result) + item * size;
#pragma unroll 8
    for (int e = ThreadGroup::thread(); e < size; e += Tile::kThreads) result[e] = inverse[e];
    if (ThreadGroup::thread() == 0) p.SetInfo(item, info);
  });
}

}  // namespace

template <class Element>
void LaunchTileInverse(const LuProblem& p, int max_shared_bytes, cudaStream_t stream) {
  using T = scalar::Number<Element>;
  VisitTile<T, kMaxTileOrder<T>>(p.n, [&]<class Tile>() {
    static_assert(sizeof(InverseShared<T, Tile>) <= kMaxTileBytes);
    LaunchGroups(TileInverseKernel<T, Tile>, p.count(), Tile::kThreads,
                 sizeof(InverseShared<T, Tile>) + p.n * p.n * sizeof(T), max_shared_bytes, stream,
                 p);
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchTileInverse);

}  // namespace cofactor::cuda
