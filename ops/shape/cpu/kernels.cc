#include "cofactor/ops/shape/kernels.h"

#include "cofactor/ops/register.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor::cpu {
namespace {

template <class Word>
void CopyWords(const StridedCopy& copy, int threads) {
  const Word zero{};
  const Word* source = copy.source != nullptr ? static_cast<const Word*>(copy.source) : &zero;
  const Index source_step = copy.walk.inner_stride(0);
  const Index target_step = copy.walk.inner_stride(1);
  ParallelForEachRun(threads, copy.walk, [&](Index, auto offsets, Index length) {
    const Word* from = source + offsets[0];
    Word* to = static_cast<Word*>(copy.target) + offsets[1];
    if (source_step == 1 && target_step == 1) {
      std::copy_n(from, length, to);
    } else if (source_step == 0 && target_step == 1) {
      std::fill_n(to, length, *from);
    } else {
      for (Index i = 0; i < length; ++i) to[i * target_step] = from[i * source_step];
    }
  });
}

template <class T>
void AddElements(const StridedCopy& copy, int threads) {
  const Index source_step = copy.walk.inner_stride(0);
  const Index target_step = copy.walk.inner_stride(1);
  ParallelForEachRun(threads, copy.walk, [&](Index, auto offsets, Index length) {
    const T* from = static_cast<const T*>(copy.source) + offsets[0];
    T* to = static_cast<T*>(copy.target) + offsets[1];
    for (Index i = 0; i < length; ++i) to[i * target_step] += from[i * source_step];
  });
}

}  // namespace

void RegisterShapeKernels(Registry& registry) {
  RegisterCopyKernels(
      registry, DeviceKind::kCpu, [](const StridedCopy& copy, Stream&, int threads) {
        if (copy.adds) {
          return (copy.element_bytes == sizeof(float) ? AddElements<float>
                                                      : AddElements<double>)(copy, threads);
        }
        VisitWord(copy.element_bytes, [&]<class Word>() { CopyWords<Word>(copy, threads); });
      });
}

}  // namespace cofactor::cpu
