#include "cofactor/ops/linalg/cpu/eigh_tiers.h"

#include "cofactor/ops/linalg/cpu/lu_tiers.h"
#include "cofactor/ops/linalg/eigh_steps.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

Index CyclesPerItem(Index n) { return 50 + 3 * n * n * n; }

template <class T>
EighSolver ByJacobi(const EighProblem& shape, int threads) {
  constexpr Index kGroup = kMaxVectorBytes / sizeof(T);
  const Index groups = (shape.count + kGroup - 1) / kGroup;
  const Index cycles = kGroup * CyclesPerItem(shape.n);
  const size_t bytes = AlignUp(size_t{3} * shape.n * shape.n * kMaxVectorBytes);
  const auto run = [=, range = TinyEigh<T>(shape.n)](const EighProblem& p, const KernelArgs& args) {
    ParallelFor(threads, groups, cycles, [&](Index begin, Index end, int worker) {
      range(p, begin * kGroup, std::min(end * kGroup, p.count), args.workspace + worker * bytes);
    });
    return absl::OkStatus();
  };
  return {run, bytes * ThreadsWorthUsing(threads, groups, cycles)};
}

template <class T>
EighSolver ByLapack(const EighProblem& shape, int threads) {
  const Index n = shape.n;
  const size_t own_bytes = AlignUp(n * (n + 2) * sizeof(T));
  const size_t bytes = own_bytes + AlignUp(blas::SyevdWorkspaceBytes<T>(shape.n));
  const auto run = [=](const EighProblem& p, const KernelArgs& args) {
    blas::ForEachItem(threads, p.count, CyclesPerItem(n), [&](Index item, int worker) {
      std::byte* const workspace = args.workspace + worker * bytes;
      T* const matrix = reinterpret_cast<T*>(workspace);
      const EighSteps<T> steps{p, item, matrix, matrix + n * n, matrix + n * (n + 1)};
      for (int i = 0; i < n; ++i) steps.MeasureRow(i);
      for (int i = 0; i < n; ++i) steps.LoadRow(i);
      const int info = n > 0 ? blas::Syevd(p.vectors != nullptr, p.n, matrix, steps.values,
                                           workspace + own_bytes)
                             : 0;
      for (int j = 0; j < std::max(p.n, 1); ++j) steps.StoreColumn(j, info);
    });
    return absl::OkStatus();
  };
  return {run, bytes * blas::Workers(threads, shape.count, CyclesPerItem(n))};
}

}  // namespace

template <class T>
absl::StatusOr<EighSolver> ChooseEighTier(const EighProblem& problem,
                                          const KernelRequest& request) {
  const bool jacobi =
      problem.n > 0 && problem.n <= kMaxJacobiOrder && FillsLanes(problem.n, problem.count);
  return jacobi ? ByJacobi<T>(problem, request.threads) : ByLapack<T>(problem, request.threads);
}

template absl::StatusOr<EighSolver> ChooseEighTier<float>(const EighProblem&, const KernelRequest&);
template absl::StatusOr<EighSolver> ChooseEighTier<double>(const EighProblem&,
                                                           const KernelRequest&);

}  // namespace cofactor::cpu
