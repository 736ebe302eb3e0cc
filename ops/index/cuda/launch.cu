#include "cofactor/ops/index/cuda/launch.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

template <class Word>
struct GatherElement {
  __device__ void operator()(Index i) const {
    const Index column = i % problem.inner;
    problem.CopyRow<Word>(i / problem.inner, column, column + 1);
  }

  GatherProblem problem;
};

template <class T>
struct ScatterColumn {
  __device__ void operator()(Index column) const { problem.ApplyColumns<T>(column, column + 1); }

  ScatterProblem problem;
};

}  // namespace

void LaunchGather(const GatherProblem& problem, cudaStream_t stream) {
  VisitWord(problem.element_bytes, [&]<class Word>() {
    ForEach(problem.outer * problem.count * problem.inner, GatherElement<Word>{problem}, stream);
  });
}

void LaunchScatter(const ScatterProblem& problem, cudaStream_t stream) {
  ScatterTypes::ForEach([&]<class T>() {
    if (DTypeOf<T>() == problem.dtype) ForEach(problem.inner, ScatterColumn<T>{problem}, stream);
  });
}

}  // namespace cofactor::cuda
