#include "cofactor/ops/linalg/cpu/eigh_tiers.h"
#include "cofactor/ops/linalg/cpu/lu_tiers.h"
#include "cofactor/ops/linalg/lu_kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

// A rough cost of one matrix, to decide how many threads are worth waking.
Index CyclesPerItem(const LuProblem& p) {
  const double elements = static_cast<double>(p.n) * (static_cast<double>(p.m) + p.k);
  return static_cast<Index>(std::min(1 + elements * (1 + p.steps() / 16.0), 1e18));
}

// Threads take whole groups of items, so that only the last vector of a batch is partly filled.
LuSolver InGroups(const LuProblem& shape, int threads, LuRange range, Index group,
                  size_t bytes_per_worker) {
  const Index groups = (shape.count() + group - 1) / group;
  const Index cycles = group * CyclesPerItem(shape);
  bytes_per_worker = AlignUp(bytes_per_worker);
  const auto run = [=](const LuProblem& problem, const KernelArgs& args) {
    ParallelFor(threads, groups, cycles, [&](Index begin, Index end, int worker) {
      range(problem, begin * group, std::min(end * group, problem.count()),
            args.workspace + worker * bytes_per_worker);
    });
    return absl::OkStatus();
  };
  return {run, bytes_per_worker * ThreadsWorthUsing(threads, groups, cycles)};
}

LuSolver ThroughLapack(const LuProblem& shape, int threads, LuRange range,
                       size_t bytes_per_worker) {
  const Index cycles = CyclesPerItem(shape);
  const auto run = [=](const LuProblem& problem, const KernelArgs& args) {
    blas::ForEachItem(threads, problem.count(), cycles, [&](Index item, int worker) {
      range(problem, item, item + 1, args.workspace + worker * bytes_per_worker);
    });
    return absl::OkStatus();
  };
  return {run, bytes_per_worker * blas::Workers(threads, shape.count(), cycles)};
}

template <class T>
absl::StatusOr<LuSolver> ChooseTier(const LuProblem& p, const KernelRequest& request) {
  const int order = std::max(p.m, p.n);
  if (std::max(order, p.k) <= kMaxTinyOrder<T> && FillsLanes(order, p.count())) {
    return InGroups(p, request.threads, TinyLu<T>(p), kMaxVectorBytes / sizeof(T),
                    TinyWorkspaceBytes(p));
  }
  const size_t bytes = PaddedLayout<T>(p).bytes;
  if (order <= kMaxSmallOrder) return InGroups(p, request.threads, SmallLu<T>(p.task), 1, bytes);
  return ThroughLapack(p, request.threads, LargeLu<T>(p.task), bytes);
}

}  // namespace

void RegisterLinalgKernels(Registry& registry) {
  Types<float, double>::ForEach([&]<class T>() {
    RegisterLuKernels(registry, DeviceKind::kCpu, DTypeOf<T>(), ChooseTier<T>);
    registry.AddKernel("Eigh", DeviceKind::kCpu, DTypeOf<T>(),
                       std::bind_front(EighKernel, ChooseEighTier<T>));
  });
}

}  // namespace cofactor::cpu
