#include "cofactor/ops/reduce/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor::cpu {
namespace {

// Outputs that are reduced side by side, so that their additions overlap.
constexpr Index kOutputsAtOnce = 16;

template <class Reducer, class T = Reducer::Element>
void ReduceSideBySide(const ReduceProblem& problem, const T* input, T* output, Index outputs) {
  std::array<typename Reducer::Total, kOutputsAtOnce> totals;
  totals.fill(Reducer::Start());
  const Index across = problem.kept.inner_stride(0);
  const Index along = problem.reduced.inner_stride(0);
  ForEachRun(problem.reduced, 0, problem.reduced.count, [&](Index, auto offsets, Index length) {
    for (Index j = 0; j < length; ++j) {
      const T* terms = input + offsets[0] + j * along;
      for (Index i = 0; i < outputs; ++i)
        totals[i] = Reducer::Combine(totals[i], terms[i * across]);
    }
  });
  for (Index i = 0; i < outputs; ++i) output[i] = static_cast<T>(totals[i]);
}

template <class Reducer, class T = Reducer::Element>
void ReduceAll(const ReduceProblem& problem, const KernelArgs& /*args*/, int threads) {
  const auto reduce_run = [&](Index position, auto offsets, Index length) {
    for (Index i = 0; i < length; i += kOutputsAtOnce) {
      ReduceSideBySide<Reducer>(
          problem,
          static_cast<const T*>(problem.input) + offsets[0] + i * problem.kept.inner_stride(0),
          static_cast<T*>(problem.output) + position + i, std::min(kOutputsAtOnce, length - i));
    }
  };
  const Index count = problem.kept.count;
  ParallelFor(threads, (count + kOutputsAtOnce - 1) / kOutputsAtOnce,
              kOutputsAtOnce * problem.reduced.count, [&](Index begin, Index end, int) {
                ForEachRun(problem.kept, begin * kOutputsAtOnce,
                           std::min(count, end * kOutputsAtOnce), reduce_run);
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
    registry.AddKernel(Reducer::kName, DeviceKind::kCpu, Reducer::kType,
                       ReduceKernel(ReduceAll<Reducer>));
  });
  ForEachCumulative([&]<class Reducer>(const char* op) {
    registry.AddKernel(op, DeviceKind::kCpu, Reducer::kType, CumulativeKernel(RunLines<Reducer>));
  });
}

}  // namespace cofactor::cpu
