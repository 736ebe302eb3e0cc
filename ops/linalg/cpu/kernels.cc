// Chooses a tier, and shares the batch among threads.
#include "cofactor/ops/linalg/decomposition/cpu/small.h"
#include "cofactor/ops/linalg/decomposition/cpu/tiers.h"
#include "cofactor/ops/linalg/decomposition/kernel.h"
#include "cofactor/ops/linalg/elimination/cpu/inverse_blocked.h"
#include "cofactor/ops/linalg/elimination/cpu/inverse_panels.h"
#include "cofactor/ops/linalg/elimination/cpu/lu_tiers.h"
#include "cofactor/ops/linalg/elimination/lu_kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "hwy/per_target.h"

namespace cofactor::cpu {
namespace {

template <class Problem>
struct Batch {
  // `cycles` is a rough cost of one matrix, to decide how many threads are worth waking.
  Batch(Index items, double cycles, const KernelRequest& request)
      : count(items),
        cycles_per_item(static_cast<Index>(std::min(cycles, 1e16))),
        threads(request.threads) {}

  // Threads take whole groups of items, so that only the last vector of a batch is partly filled.
  Solver<Problem> InGroups(auto range, Index group, size_t bytes_per_worker) const {
    const Index groups = (count + group - 1) / group;
    const Index cycles = group * cycles_per_item;
    const size_t bytes = AlignUp(bytes_per_worker);
    const auto run = [=, *this](const Problem& problem, const KernelArgs& args) {
      ParallelFor(threads, groups, cycles, [&](Index begin, Index end, int worker) {
        range(problem, begin * group, std::min(end * group, count),
              args.workspace + worker * bytes);
      });
      return absl::OkStatus();
    };
    return {run, bytes * ThreadsWorthUsing(threads, groups, cycles)};
  }

  Solver<Problem> ThroughLapack(BatchRange<Problem> range, size_t bytes_per_worker) const {
    const size_t bytes = AlignUp(bytes_per_worker);
    const auto run = [=, *this](const Problem& problem, const KernelArgs& args) {
      blas::ForEachItem(threads, count, cycles_per_item, [&](Index item, int worker) {
        range(problem, item, item + 1, args.workspace + worker * bytes);
      });
      return absl::OkStatus();
    };
    return {run, bytes * blas::Workers(threads, count, cycles_per_item)};
  }

  Index count;
  Index cycles_per_item;
  int threads;
};

template <class T>
int LanesOfMachine() {
  return static_cast<int>(hwy::VectorBytes() / sizeof(T));
}

// Jacobi has several times the arithmetic of the small tier, which only enough lanes make up for.
template <class T>
bool JacobiLoses(const DecompositionShape& s) {
  return s.task != Decomposition::kQr && SuitsVectors<T>(s) &&
         s.columns() >
             std::max(8, (s.task == Decomposition::kEigh ? 3 : 4) * LanesOfMachine<T>() - 1);
}

template <class T>
absl::StatusOr<LuSolver> ChooseLuTier(const LuProblem& p, const KernelRequest& request) {
  const double elements = static_cast<double>(p.n) * (static_cast<double>(p.m) + p.k);
  Batch<LuProblem> batch(p.count(), 1 + elements * (1 + p.steps() / 16.0), request);
  const int order = std::max(p.m, p.n);
  const bool fills_lanes = FillsLanes(order, p.count());
  if constexpr (std::is_floating_point_v<T>) {
    const bool outgrows_lanes = order >= MinInverseInPanels<T>(hwy::VectorBytes());
    if (p.task == LuTask::kInverse && (outgrows_lanes || !fills_lanes)) {
      if (outgrows_lanes && order <= kMaxInverseInPanels && p.count() >= kInverseGroup<T>) {
        return batch.InGroups(InverseInPanels<T>(), kInverseGroup<T>,
                              InverseInPanelsWorkspaceBytes<T>(order));
      }
      // The threads share either the batch or each matrix.
      const int sharing = p.count() < batch.threads ? std::exchange(batch.threads, 1) : 1;
      const auto range = [=, invert = BlockedInverse<T>()](const LuProblem& problem, Index begin,
                                                           Index end, std::byte* workspace) {
        invert(problem, begin, end, workspace, sharing);
      };
      return batch.InGroups(range, 1, BlockedInverseWorkspaceBytes<T>(order));
    }
  }
  // Right-hand sides in lanes overlap their steps, which one at a time cannot.
  const bool has_wide_solves = !Factors(p.task) && p.k >= 8 && p.n * p.k >= 192;
  if (std::max(order, p.k) <= kMaxTinyOrder<T> && fills_lanes && !has_wide_solves)
    return batch.InGroups(TinyLu<T>(p), kGroupOfLanes<T>, TinyWorkspaceBytes<T>(p));
  const size_t bytes = PaddedLayout<T>(p).bytes;
  if (order <= kMaxSmallOrder) return batch.InGroups(SmallLu<T>(p.task), 1, bytes);
  return batch.ThroughLapack(LargeLu<T>(p.task), bytes);
}

template <class T>
absl::StatusOr<DecompositionSolver> ChooseDecompositionTier(const DecompositionProblem& p,
                                                            const KernelRequest& request) {
  const DecompositionShape& s = p.shape;
  const double sweeps = s.task == Decomposition::kQr ? 0.25 : 3;
  const Batch<DecompositionProblem> batch(p.count, 50 + sweeps * s.rows() * s.lines() * s.steps(),
                                          request);
  if (SuitsLanes<T>(p) && !JacobiLoses<T>(s))
    return batch.InGroups(TinyDecomposition<T>(s), kGroupOfLanes<T>, TinyWorkspaceBytes<T>(s));
  return batch.ThroughLapack(LargeDecomposition<T>(s.task), LargeWorkspaceBytes<T>(s));
}

}  // namespace

void RegisterLinalgKernels(Registry& registry) {
  BlasTypes::ForEach([&]<class T>() {
    RegisterLuKernels(registry, DeviceKind::kCpu, DTypeOf<T>(), ChooseLuTier<T>);
    RegisterDecompositionKernels(registry, DeviceKind::kCpu, DTypeOf<T>(),
                                 ChooseDecompositionTier<T>);
  });
}

}  // namespace cofactor::cpu
