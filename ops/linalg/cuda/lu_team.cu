// The small tier for every task: a team for each matrix, which lies in shared memory.
#include "cofactor/ops/linalg/cuda/block_factor.cuh"
#include "cofactor/ops/linalg/cuda/lu_tiers.h"
#include "cofactor/ops/linalg/cuda/register_tile.cuh"
#include "cofactor/ops/linalg/lu_steps-inl.h"

namespace cofactor::cuda {
namespace {

// In place of a tile, where nothing is factored or the matrix is not square.
struct NoTile {
  static constexpr int kMaxThreadsPerBlock = 256;
};

// An engine for lu_steps-inl.h.
template <LuTask kTask, class T, class Tile>
struct TeamEngine {
  using R = scalar::RealOf<T>;

  __device__ void Measure() const {
    if (Team::thread() == 0) item.state().largest = 0;
    Team::Sync();
    R largest = 0;
    Team::ForEachElement(p.m, p.n,
                         [&](int i, int j) { largest = max(largest, item.Magnitude(i, j)); });
    RaiseToGreatest<kSmallestTeam>(&item.state().largest, largest);
    Team::Sync();
  }

  template <scalar::LuStep kStep>
  __device__ void ForEach(int m, int n) const {
    Team::ForEachElement(m, n, [&](int i, int j) { item.template Do<kStep>(i, j); });
    Team::Sync();
  }

  __device__ Tile LoadTile() const {
    return {item.matrix().data, 1, stride(), p.n, *static_cast<Tile::Shared*>(tile_memory)};
  }

  __device__ void Factor() const {
    if constexpr (std::is_same_v<Tile, NoTile>) {
      FactorInBlock(item.matrix().data, stride(), p.m, p.n, item.pivots());
    } else {
      LoadTile().Factor(item.matrix().data, stride(), item.pivots());
    }
  }

  __device__ void Cholesky() const { LoadTile().Cholesky(item.matrix().data, stride()); }

  // A lower triangle and its right-hand sides. Read backwards, an upper triangle is a lower one.
  struct LowerSystem {
    __device__ const T& t(int i, int j) const { return matrix[i * down + j * across]; }
    __device__ T& x(int i, int c) const { return rhs[i * rhs_down + c]; }

    // A thread for each column, with a few rows at a time in its registers.
    __device__ void SolveByColumns() const {
      constexpr int kRows = 32 / sizeof(T);
      for (int c = Team::thread(); c < k; c += Team::size()) {
        for (int top = 0; top < n; top += kRows) {
          const auto row = [&](int r) { return min(top + r, n - 1); };
          T rest[kRows];
#pragma unroll
          for (int r = 0; r < kRows; ++r) rest[r] = x(row(r), c);
#pragma unroll 2
          for (int j = 0; j < top; ++j) {
            const T solved = x(j, c);
#pragma unroll
            for (int r = 0; r < kRows; ++r)
              rest[r] = scalar::NegMulAdd(t(row(r), j), solved, rest[r]);
          }
#pragma unroll
          for (int r = 0; r < kRows; ++r) {
            if (top + r >= n) break;
#pragma unroll
            for (int j = 0; j < r; ++j)
              rest[r] = scalar::NegMulAdd(t(top + r, top + j), rest[j], rest[r]);
            x(top + r, c) = rest[r] = Unknown(rest[r], top + r);
          }
        }
      }
    }

    // The threads share the rows, and take the columns in turn.
    __device__ void SolveByRows() const {
      for (int c = 0; c < k; ++c) {
#pragma unroll 1
        for (int j = 0; j + 1 < n; ++j) {
          const T solved = Unknown(x(j, c), j);
#pragma unroll 1
          for (int i = j + 1 + Team::thread(); i < n; i += Team::size())
            x(i, c) = scalar::NegMulAdd(t(i, j), solved, x(i, c));
          Team::Sync();
        }
#pragma unroll 1
        for (int i = Team::thread(); i < n; i += Team::size()) x(i, c) = Unknown(x(i, c), i);
      }
    }

    __device__ T Unknown(T rest, int i) const {
      return unit_diagonal ? rest : scalar::Divisor<T>(t(i, i)).Divide(rest);
    }

    const T* matrix;
    T* rhs;
    int down, across, rhs_down, n, k;
    bool unit_diagonal;
  };

  __device__ void Substitute(scalar::Triangle triangle) const {
    const bool backwards = triangle.upper != triangle.transposed;
    const int sign = backwards ? -1 : 1;
    const int first = backwards ? p.n - 1 : 0;
    const LowerSystem system{item.matrix().data + first * (stride() + 1),
                             item.rhs().data + first * p.k,
                             sign * (triangle.transposed ? stride() : 1),
                             sign * (triangle.transposed ? 1 : stride()),
                             sign * p.k,
                             p.n,
                             p.k,
                             triangle.unit_diagonal};
    16 * p.k > p.n + 16 ? system.SolveByColumns() : system.SolveByRows();
    Team::Sync();
  }

  __device__ int stride() const { return static_cast<int>(item.matrix().column_stride); }

  const LuProblem& p;
  scalar::LuItem<kTask, T> item;
  void* tile_memory;
};

template <LuTask kTask, class T, class Tile>
__global__ void __launch_bounds__(Tile::kMaxThreadsPerBlock)
    TeamLuKernel(const __grid_constant__ LuProblem p, const __grid_constant__ LuLayout layout,
                 int team_bytes) {
  Team::ForEachItem(p.count(), team_bytes, [&](Index item, char* memory) {
    const TeamEngine<kTask, T, Tile> engine{p, {p, layout, memory, item}, memory + layout.bytes};
    Team::Prefetch(engine.item.given_matrix(), p.m * p.n);
    scalar::RunLuSteps<kTask>(p, engine);
  });
}

}  // namespace

template <class Element>
void LaunchTeamLu(const LuProblem& p, int max_shared_bytes, cudaStream_t stream) {
  using T = scalar::Number<Element>;
  const LuLayout layout = TeamLayout<Element>(p);
  const auto launch = [&](auto kernel, int team_size, Index tile_bytes) {
    LaunchTeams(kernel, p.count(), team_size, layout.bytes + tile_bytes, max_shared_bytes, stream,
                p, layout);
  };
  // Without a tile, about a thread for each 32 elements.
  const Index elements = Index{p.n} * (p.m + p.k);
  const int team_size = elements <= 512
                            ? kSmallestTeam
                            : (elements <= 2560 ? kWarpSize : (elements <= 10240 ? 128 : 256));
  VisitTask(p.task, [&]<LuTask kTask>() {
    if constexpr (!Factors(kTask)) {
      launch(TeamLuKernel<kTask, T, NoTile>, team_size, 0);
    } else if constexpr (kTask != LuTask::kInverse) {
      if (p.m != p.n)
        return launch(TeamLuKernel<LuTask::kFactor, T, NoTile>, std::max(team_size, kWarpSize), 0);
      VisitTile<T, MaxTeamOrder<Element>(kTask)>(p.n, [&]<class Tile>() {
        static_assert(sizeof(typename Tile::Shared) <= kMaxTileBytes);
        launch(TeamLuKernel<kTask, T, Tile>, Tile::kThreads, sizeof(typename Tile::Shared));
      });
    }
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchTeamLu);

}  // namespace cofactor::cuda
