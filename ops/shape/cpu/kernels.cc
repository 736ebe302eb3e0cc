#include "cofactor/ops/shape/kernels.h"

#include <bit>
#include <cstring>

#include "cofactor/ops/register.h"
#include "cofactor/ops/word.h"
#include "cofactor/runtime/cpu/blocked_walk.h"

namespace cofactor::cpu {
namespace {

// Below this many elements, a loop along the last axis costs more to start than to run.
constexpr Index kLongAxis = 32;

// Calls visit(source offset, target offset) at each position.
template <class Visitor>
void ForEachPlace(const Strided<2>& walk, int threads, Visitor visit) {
  if (walk.rank == 1 || walk.inner_size() >= kLongAxis) {
    return ParallelForEachRun(threads, walk, [&](Index, auto at, Index length) {
      const Visitor own = visit;  // which the stores cannot change
      const Index source_step = walk.inner_stride(0);
      const Index target_step = walk.inner_stride(1);
      for (Index i = 0; i < length; ++i) own(at[0] + i * source_step, at[1] + i * target_step);
    });
  }
  const BlockedWalk<2> blocks(walk);
  blocks.ParallelForEachBlock(threads, 2, [&](Index, auto at, Index length) {
    const Visitor own = visit;
    const Index* const in_source = blocks.operand(0).moves;
    const Index* const in_target = blocks.operand(1).moves;
#pragma GCC unroll 2
    for (Index e = 0; e < length; ++e) own(at[0] + in_source[e], at[1] + in_target[e]);
  });
}

// Each run of at most 32 bytes along the last axis is two words, which may overlap.
void CopyShortRuns(const StridedCopy& copy, int threads) {
  Strided<2> runs = copy.walk;
  const size_t bytes = runs.inner_size() * copy.element_bytes;
  runs.count /= runs.sizes[--runs.rank];
  for (auto& strides : runs.strides) {
    for (Index& stride : strides) stride *= static_cast<Index>(copy.element_bytes);
  }
  const auto* const source = static_cast<const std::byte*>(copy.source);
  auto* const target = static_cast<std::byte*>(copy.target);
  VisitWord(std::bit_floor(bytes), [&]<class Word>() {
    ForEachPlace(runs, threads, [=, last = bytes - sizeof(Word)](Index from, Index to) {
      std::memcpy(target + to, source + from, sizeof(Word));
      std::memcpy(target + to + last, source + from + last, sizeof(Word));
    });
  });
}

template <class Word>
void CopyWords(const StridedCopy& copy, int threads) {
  const Strided<2>& walk = copy.walk;
  const Word zero{};
  const Word* const source = copy.source != nullptr ? static_cast<const Word*>(copy.source) : &zero;
  Word* const target = static_cast<Word*>(copy.target);
  const bool copies_runs = walk.inner_stride(0) == 1 && walk.inner_stride(1) == 1;
  const bool fills_runs = walk.inner_stride(0) == 0 && walk.inner_stride(1) == 1;
  if (copies_runs && walk.rank > 1 && walk.inner_size() * sizeof(Word) <= 2 * sizeof(TwoWords))
    return CopyShortRuns(copy, threads);
  if (!copies_runs && (!fills_runs || walk.inner_size() < kLongAxis))
    return ForEachPlace(walk, threads, [=](Index from, Index to) { target[to] = source[from]; });
  ParallelForEachRun(threads, walk, [&](Index, auto at, Index length) {
    if (fills_runs && std::memcmp(source + at[0], &zero, sizeof(Word)) == 0)
      return void(std::memset(static_cast<void*>(target + at[1]), 0, length * sizeof(Word)));
    copies_runs ? std::copy_n(source + at[0], length, target + at[1])
                : std::fill_n(target + at[1], length, source[at[0]]);
  });
}

template <class T>
void AddElements(const StridedCopy& copy, int threads) {
  const T* const source = static_cast<const T*>(copy.source);
  T* const target = static_cast<T*>(copy.target);
  ForEachPlace(copy.walk, threads, [=](Index from, Index to) { target[to] += source[from]; });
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
