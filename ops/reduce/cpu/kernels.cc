#include <numeric>

#include "cofactor/ops/reduce/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/blocked_walk.h"

namespace cofactor::cpu {
namespace {

// Totals that are kept side by side, so that their additions overlap.
constexpr Index kTotalsAtOnce = 16;

template <class Reducer, class T = Reducer::Element, class Total = Reducer::Total>
void CombineEach(Total* __restrict totals, const T* terms, Index count) {
  for (Index i = 0; i < count; ++i) totals[i] = Reducer::Combine(totals[i], terms[i]);
}

// One output, whose terms lie in long runs.
template <class Reducer, class T = Reducer::Element>
T ReduceRuns(const Strided<1>& reduced, const T* input) {
  std::array<typename Reducer::Total, kTotalsAtOnce> totals;
  totals.fill(Reducer::Start());
  ForEachRun(reduced, 0, reduced.count, [&](Index, auto offsets, Index length) {
    const T* terms = input + offsets[0];
    for (; length >= kTotalsAtOnce; length -= kTotalsAtOnce, terms += kTotalsAtOnce)
      CombineEach<Reducer>(totals.data(), terms, kTotalsAtOnce);
    CombineEach<Reducer>(totals.data(), terms, length);
  });
  return static_cast<T>(std::reduce(totals.begin() + 1, totals.end(), totals[0], Reducer::Combine));
}

// A block of outputs, which all take one term at a time.
template <class Reducer, class T = Reducer::Element>
void ReduceSideBySide(const Strided<1>& reduced, const BlockedWalk<1>::Operand& kept,
                      const T* input, T* output, Index outputs) {
  typename Reducer::Total totals[BlockedWalk<1>::kMaxBlock];
  std::fill_n(totals, outputs, Reducer::Start());
  ForEachRun(reduced, 0, reduced.count, [&](Index, auto offsets, Index length) {
    for (Index j = 0; j < length; ++j) {
      const T* const terms = input + offsets[0] + j * reduced.inner_stride(0);
      if (kept.is_dense) {
        CombineEach<Reducer>(totals, terms, outputs);
        continue;
      }
      for (Index i = 0; i < outputs; ++i)
        totals[i] = Reducer::Combine(totals[i], terms[kept.moves[i]]);
    }
  });
  for (Index i = 0; i < outputs; ++i) output[i] = static_cast<T>(totals[i]);
}

template <class Reducer, class T = Reducer::Element>
void ReduceAll(const ReduceProblem& problem, const KernelArgs& /*args*/, int threads) {
  const Strided<1>& kept = problem.kept;
  const Strided<1>& reduced = problem.reduced;
  const T* const input = static_cast<const T*>(problem.input);
  T* const output = static_cast<T*>(problem.output);
  const bool in_runs = reduced.inner_stride(0) == 1 && reduced.inner_size() >= 2 * kTotalsAtOnce;
  Index block = reduced.count > kTotalsAtOnce ? kTotalsAtOnce : BlockedWalk<1>::kMaxBlock;
  if (kept.inner_stride(0) == 1 && kept.inner_size() >= kTotalsAtOnce / 2)
    block = std::min(kept.inner_size(), 4 * kTotalsAtOnce);
  const BlockedWalk<1> blocks(kept, in_runs ? 1 : block);
  blocks.ParallelForEachBlock(threads, reduced.count, [&](Index position, auto at, Index length) {
    if (in_runs) return void(output[position] = ReduceRuns<Reducer>(reduced, input + at[0]));
    ReduceSideBySide<Reducer>(reduced, blocks.operand(0), input + at[0], output + position, length);
  });
}

template <class Reducer>
void RunLines(const CumulativeProblem& problem, Stream& /*stream*/, int threads) {
  ParallelFor(threads, problem.lines, 4 * problem.size, [&](Index begin, Index end, int) {
    for (Index line = begin; line < end; ++line) problem.RunLine<Reducer>(line);
  });
}

}  // namespace

void RegisterReduceKernels(Registry& registry) {
  Reducers::ForEach([&]<class Reducer>() {
    AddReduceKernel(registry, Reducer::kName, DeviceKind::kCpu, Reducer::kType, ReduceAll<Reducer>);
  });
  ForEachCumulative([&]<class Reducer>(const char* op) {
    registry.AddKernel(op, DeviceKind::kCpu, Reducer::kType, CumulativeKernel(RunLines<Reducer>));
  });
}

}  // namespace cofactor::cpu
