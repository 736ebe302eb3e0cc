#include <algorithm>
#include <bit>

#include "cofactor/ops/reduce/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

template <class Total>
__device__ Total FromPartner(Total x, unsigned mask, int hop) {
  if constexpr (scalar::kIsComplex<Total>) {
    return {FromPartner(x.re, mask, hop), FromPartner(x.im, mask, hop)};
  } else {
    return __shfl_xor_sync(mask, x, hop);
  }
}

// Each output is split into `parts` interleaved parts, and each of those among `lanes` threads of a
// warp. There are no atomics, so the order of a sum is fixed.
template <class Reducer, class In, class Out>
struct ReducePart {
  __device__ void operator()(Index thread) const {
    const int lane = static_cast<int>(thread) & (lanes - 1);
    const Index group = thread >> (__ffs(lanes) - 1);
    const Index part = parts == 1 ? 0 : group / problem.kept.count;
    const Index output = group - part * problem.kept.count;
    const In* input = static_cast<const In*>(problem.input) + problem.kept(output)[0];
    typename Reducer::Total total = Reducer::Start();
    const auto take = [&](auto offset_of) {
#pragma unroll 4
      for (Index j = part * lanes + lane; j < problem.reduced.count; j += parts * lanes)
        total = Reducer::Combine(total, input[offset_of(j)]);
    };
    problem.reduced.rank == 1 ? take([&](Index j) { return j * problem.reduced.strides[0][0]; })
                              : take([&](Index j) { return problem.reduced(j)[0]; });
    const unsigned mask = kWholeWarp >> (kWarpSize - lanes) << (threadIdx.x % kWarpSize - lane);
    for (int hop = 1; hop < lanes; hop *= 2)
      total = Reducer::Combine(total, FromPartner(total, mask, hop));
    if (lane == 0)
      static_cast<Out*>(problem.output)[output * parts + part] = static_cast<Out>(total);
  }

  ReduceProblem problem;
  Index parts;
  int lanes;  // a power of two
};

// Neighbouring threads read neighbouring elements: of one output, or else of neighbouring ones.
int LanesFor(const ReduceProblem& problem) {
  if (problem.reduced.inner_stride(0) != 1) return 1;
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<Index>(problem.reduced.count / 4, 1, kWarpSize)));
}

template <class Reducer, class In, class Out>
void LaunchParts(const ReduceProblem& problem, Index parts, cudaStream_t stream) {
  const int lanes = LanesFor(problem);
  ForEach(problem.kept.count * parts * lanes, ReducePart<Reducer, In, Out>{problem, parts, lanes},
          stream);
}

Strided<1> Line(Index count, Index stride) { return {count, 1, {count}, {{stride}}}; }

template <class Reducer>
void LaunchReduce(const ReduceProblem& problem, void* partial_totals, cudaStream_t stream) {
  using T = typename Reducer::Element;
  using Total = typename Reducer::Total;
  const Index outputs = problem.kept.count;
  const int lanes = LanesFor(problem);
  // The threads of both launches get about as many elements.
  const Index each = problem.reduced.count / lanes;
  const auto balanced = static_cast<Index>(sqrt(static_cast<double>(each) * kWarpSize));
  const Index parts = std::min(kMaxPartialTotals / (outputs * lanes), balanced);
  if (parts < 4 || each <= 64) return LaunchParts<Reducer, T, T>(problem, 1, stream);
  LaunchParts<Reducer, T, Total>({problem.kept, problem.reduced, problem.input, partial_totals},
                                 parts, stream);
  LaunchParts<Reducer, Total, T>(
      {Line(outputs, parts), Line(parts, 1), partial_totals, problem.output}, 1, stream);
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
