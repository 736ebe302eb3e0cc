#include "cofactor/ops/index/kernels.h"

#include "cofactor/ops/register.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor::cpu {
namespace {

// Calls visit(row, offset in the data or -1) for the rows [begin, end), in order.
template <class Visitor>
void ForEachPlace(const IndexProblem& problem, Index begin, Index end, bool report, Visitor visit) {
  ForEachRun(problem.rows, begin, end, [&](Index first, auto at, Index length) {
    for (Index row = first; row < first + length; ++row) {
      visit(row, problem.Locate(row, at, report));
      for (const int i : {0, 1}) at.at[i] += problem.rows.inner_stride(i);
    }
  });
}

template <class Word>
void GatherWords(const IndexProblem& problem, Index begin, Index end) {
  ForEachPlace(problem, begin, end, true, [&](Index row, Index place) {
    Word* const target = static_cast<Word*>(problem.target) + row * problem.inner;
    if (place < 0) {
      std::fill_n(target, problem.inner, Word{});
    } else if (problem.inner == 1) {
      *target = static_cast<const Word*>(problem.source)[place];
    } else {
      std::copy_n(static_cast<const Word*>(problem.source) + place, problem.inner, target);
    }
  });
}

void GatherRows(const IndexProblem& problem, const KernelArgs& /*args*/, int threads) {
  constexpr Index kCyclesToFindRow = 10;
  ParallelFor(threads, problem.rows.count, kCyclesToFindRow + problem.inner,
              [&](Index begin, Index end, int) {
                VisitWord(SizeOf(problem.dtype),
                          [&]<class Word>() { GatherWords<Word>(problem, begin, end); });
              });
}

// The columns [begin, end) of every row.
template <class T>
void ScatterColumns(const IndexProblem& problem, Index begin, Index end) {
  ForEachPlace(problem, 0, problem.rows.count, begin == 0, [&](Index row, Index place) {
    if (place < 0) return;
    const T* const updates = static_cast<const T*>(problem.source) + row * problem.inner;
    T* const target = static_cast<T*>(problem.target) + place;
    for (Index i = begin; i < end; ++i) target[i] = problem.Combine(target[i], updates[i]);
  });
}

void ScatterRows(const IndexProblem& problem, const KernelArgs& /*args*/, int threads) {
  // Threads that shared a cache line would slow each other down.
  constexpr Index kColumnsAtOnce = 256;
  ParallelFor(threads, (problem.inner + kColumnsAtOnce - 1) / kColumnsAtOnce,
              problem.rows.count * kColumnsAtOnce, [&](Index begin, Index end, int) {
                ScatterTypes::ForEach([&]<class T>() {
                  if (DTypeOf<T>() != problem.dtype) return;
                  ScatterColumns<scalar::Number<T>>(problem, begin * kColumnsAtOnce,
                                                    std::min(end * kColumnsAtOnce, problem.inner));
                });
              });
}

}  // namespace

void RegisterIndexKernels(Registry& registry) {
  RegisterIndexLoops(registry, DeviceKind::kCpu, {GatherRows, ScatterRows});
}

}  // namespace cofactor::cpu
