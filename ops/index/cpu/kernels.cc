#include "cofactor/ops/index/kernels.h"

#include "cofactor/ops/register.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

void GatherRows(const GatherProblem& problem, Stream& /*stream*/, int threads) {
  constexpr Index kCyclesToFindRow = 30;
  VisitWord(problem.element_bytes, [&]<class Word>() {
    ParallelFor(threads, problem.outer * problem.count, kCyclesToFindRow + problem.inner,
                [&](Index begin, Index end, int) {
                  for (Index row = begin; row < end; ++row)
                    problem.CopyRow<Word>(row, 0, problem.inner);
                });
  });
}

void ScatterColumns(const ScatterProblem& problem, Stream& /*stream*/, int threads) {
  // Threads that shared a cache line would slow each other down.
  constexpr Index kColumnsAtOnce = 256;
  ScatterTypes::ForEach([&]<class T>() {
    if (DTypeOf<T>() != problem.dtype) return;
    ParallelFor(threads, (problem.inner + kColumnsAtOnce - 1) / kColumnsAtOnce,
                problem.count * kColumnsAtOnce, [&](Index begin, Index end, int) {
                  problem.ApplyColumns<T>(begin * kColumnsAtOnce,
                                          std::min(end * kColumnsAtOnce, problem.inner));
                });
  });
}

}  // namespace

void RegisterIndexKernels(Registry& registry) {
  RegisterIndexLoops(registry, DeviceKind::kCpu, {GatherRows, ScatterColumns});
}

}  // namespace cofactor::cpu
