// The small tier for every task: a group for each matrix, which lies in shared memory.
#include "cofactor/ops/linalg/elimination/cuda/block_factor.cuh"
#include "cofactor/ops/linalg/elimination/cuda/group_substitution.cuh"
#include "cofactor/ops/linalg/elimination/cuda/inspect_pivots.cuh"
#include "cofactor/ops/linalg/elimination/cuda/lu_tiers.h"

namespace cofactor::cuda {
namespace {

using scalar::LuStep;

static_assert(kMaxGroupOrder <= BlockFactor<float>::kMaxRowsInRegisters, "Cholesky takes no more");

// An engine for lu_steps-inl.h. The group is kLanes threads, or several whole warps.
template <LuTask kTask, class T, int kLanes>
struct GroupEngine {
  using R = scalar::RealOf<T>;

  __device__ void Measure() const {
    if (ThreadGroup::thread() == 0) item.state().largest = 0;
    ThreadGroup::Sync();
    R largest = 0;
    ThreadGroup::ForEachElement(p.m, p.n, [&](int i, int j) {
      largest = max(largest, item.Magnitude(i, j));
      item.LoadAsItIs(i, j);
    });
    RaiseToGreatest<kLanes>(&item.state().largest, largest);
    ThreadGroup::Sync();
  }

  template <LuStep kStep>
  __device__ void ForEach(int m, int n) const {
    if constexpr (kStep == LuStep::kInspect) {
      if (ThreadGroup::thread() < kLanes) InspectPivots<kLanes>(item, p.steps());
    } else if (kStep != LuStep::kLoad || !item.ordinary()) {
      ThreadGroup::ForEachElement(m, n, [&](int i, int j) { item.template Do<kStep>(i, j); });
    }
    ThreadGroup::Sync();
  }

  __device__ void Factor() const { blocks().Lu(item.pivots()); }
  __device__ void Cholesky() const { blocks().Cholesky(); }

  __device__ void Substitute(scalar::Triangle triangle) const {
    const bool backwards = triangle.upper != triangle.transposed;
    const int sign = backwards ? -1 : 1;
    const int first = backwards ? p.n - 1 : 0;
    const LowerSystem<T> system{item.matrix().data + first * (stride() + 1),
                                item.rhs().data + first * p.k,
                                sign * (triangle.transposed ? stride() : 1),
                                sign * (triangle.transposed ? 1 : stride()),
                                sign * p.k,
                                p.n,
                                p.k,
                                triangle.unit_diagonal};
    const int rounds = (p.k - 1) / (ThreadGroup::size() / kLanes) + 1;
    16 * rounds > p.n + 16 ? system.SolveByColumns() : system.template SolveByLanes<kLanes>();
    ThreadGroup::Sync();
  }

  __device__ int stride() const { return static_cast<int>(item.matrix().column_stride); }
  __device__ BlockFactor<T, kLanes> blocks() const {
    return {item.matrix().data, stride(), p.m, p.n};
  }

  const LuProblem& p;
  scalar::LuItem<kTask, T, int> item;
};

template <LuTask kTask, class T, int kLanes>
__global__ void __launch_bounds__(kMaxGroup, sizeof(T) == 4 ? 4 : 2)
    GroupLuKernel(const __grid_constant__ LuProblem p, const __grid_constant__ LuLayout layout,
                  int group_bytes) {
  ThreadGroup::ForEachItem(p.count(), group_bytes, [&](Index item, char* memory) {
    const GroupEngine<kTask, T, kLanes> engine{p, {p, layout, memory, item}};
    ThreadGroup::Prefetch(engine.item.given_matrix(), p.m * p.n);
    scalar::RunLuSteps<kTask>(p, engine);
  });
}

// Small groups wait least, but shared memory holds only so many, and a small batch has few.
int GroupSize(const LuProblem& p, const LuLayout& layout) {
  if (p.m <= 2 * kSmallestGroup && Index{p.n} * (p.m + Index{p.k}) <= 512) return kSmallestGroup;
  if (p.count() <= 256 || layout.bytes > (72 << 10)) return kMaxGroup;
  return layout.bytes > (32 << 10) ? 128 : (layout.bytes > (16 << 10) ? 64 : kWarpSize);
}

}  // namespace

template <class Element>
void LaunchGroupLu(const LuProblem& p, int max_shared_bytes, cudaStream_t stream) {
  using T = scalar::Number<Element>;
  const LuLayout layout = GroupLayout<Element>(p);
  const int group_size = GroupSize(p, layout);
  VisitTask(p.task, [&]<LuTask kTask>() {
    if constexpr (kTask != LuTask::kInverse) {
      LaunchGroups(group_size == kSmallestGroup ? GroupLuKernel<kTask, T, kSmallestGroup>
                                                : GroupLuKernel<kTask, T, kWarpSize>,
                   p.count(), group_size, layout.bytes, max_shared_bytes, stream, p, layout);
    }
  });
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchGroupLu);

}  // namespace cofactor::cuda
