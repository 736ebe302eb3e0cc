#include <algorithm>

#include "cofactor/ops/reduce/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

// Each output is split into `parts` interleaved parts, with a thread for each. There are no
// atomics, so the order of a sum is fixed.
template <class Reducer, class In, class Out>
struct ReducePart {
  __device__ void operator()(Index thread) const {
    // Neighbouring threads read neighbouring elements.
    const bool along_rows = problem.reduced.inner_stride(0) == 1;
    const Index outputs = problem.kept.count;
    const Index output = along_rows ? thread / parts : thread % outputs;
    const Index part = along_rows ? thread % parts : thread / outputs;
    const In* input = static_cast<const In*>(problem.input) + problem.kept(output)[0];
    typename Reducer::Total total = Reducer::Start();
    for (Index j = part; j < problem.reduced.count; j += parts) {
      total = Reducer::Combine(total, input[problem.reduced(j)[0]]);
    }
    static_cast<Out*>(problem.output)[part * outputs + output] = static_cast<Out>(total);
  }

  ReduceProblem problem;
  Index parts;
};

Strided<1> Line(Index count, Index stride) { return {count, 1, {count}, {{stride}}}; }

template <class Reducer>
void LaunchReduce(const ReduceProblem& problem, void* partial_totals, cudaStream_t stream) {
  using T = typename Reducer::Element;
  using Total = typename Reducer::Total;
  const Index outputs = problem.kept.count;
  const auto balanced = static_cast<Index>(sqrt(static_cast<double>(problem.reduced.count)));
  const Index parts = std::min(kMaxPartialTotals / outputs, balanced);
  if (parts < 8) return ForEach(outputs, ReducePart<Reducer, T, T>{problem, 1}, stream);
  const ReduceProblem first = {problem.kept, problem.reduced, problem.input, partial_totals};
  const ReduceProblem second = {Line(outputs, 1), Line(parts, outputs), partial_totals,
                                problem.output};
  ForEach(outputs * parts, ReducePart<Reducer, T, Total>{first, parts}, stream);
  ForEach(outputs, ReducePart<Reducer, Total, T>{second, 1}, stream);
}

template <class Reducer>
struct CumulativeLine {
  __device__ void operator()(Index line) const { problem.RunLine<Reducer>(line); }

  CumulativeProblem problem;
};

template <class Reducer>
void LaunchCumulative(const CumulativeProblem& problem, cudaStream_t stream) {
  ForEach(problem.lines, CumulativeLine<Reducer>{problem}, stream);
}

}  // namespace

std::vector<CumulativeLauncher> CumulativeLaunchers() {
  std::vector<CumulativeLauncher> launchers;
  ForEachCumulative([&]<class Reducer>(const char* op) {
    launchers.push_back({op, Reducer::kType, LaunchCumulative<Reducer>});
  });
  return launchers;
}

std::vector<ReduceLauncher> ReduceLaunchers() {
  std::vector<ReduceLauncher> launchers;
  Reducers::ForEach([&]<class Reducer>() {
    launchers.push_back({Reducer::kName, Reducer::kType, LaunchReduce<Reducer>});
  });
  return launchers;
}

}  // namespace cofactor::cuda
