#include "cofactor/ops/shape/cuda/launch.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cuda/for_each.cuh"
#include "cofactor/runtime/cuda/quick_walk.cuh"

namespace cofactor::cuda {
namespace {

template <class Word>
struct CopyElement {
  __device__ void operator()(Index i) const {
    const auto offsets = walk(i);
    const auto* source = static_cast<const Word*>(copy.source);
    static_cast<Word*>(copy.target)[offsets[1]] = source != nullptr ? source[offsets[0]] : Word{};
  }

  StridedCopy copy;
  QuickWalk<2> walk = copy.walk;
};

template <class T>
struct AddElement {
  __device__ void operator()(Index i) const {
    const auto offsets = walk(i);
    static_cast<T*>(copy.target)[offsets[1]] += static_cast<const T*>(copy.source)[offsets[0]];
  }

  StridedCopy copy;
  QuickWalk<2> walk = copy.walk;
};

}  // namespace

void LaunchCopy(const StridedCopy& copy, cudaStream_t stream) {
  if (copy.adds && copy.element_bytes == sizeof(float))
    return ForEach(copy.walk.count, AddElement<float>{copy}, stream);
  if (copy.adds) return ForEach(copy.walk.count, AddElement<double>{copy}, stream);
  VisitWord(copy.element_bytes,
            [&]<class Word>() { ForEach(copy.walk.count, CopyElement<Word>{copy}, stream); });
}

}  // namespace cofactor::cuda
