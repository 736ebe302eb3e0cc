#include "cofactor/ops/index/kernels.h"

#include <cstring>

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

// Rows of one Word with one int64 index each. Returns how many came before any that is out of
// range.
template <class Word>
Index GatherWords(const IndexProblem& problem, Index first, Strided<2>::Offsets at, Index count) {
  const size_t element_bytes = SizeOf(problem.dtype);
  const auto* data = static_cast<const std::byte*>(problem.source) + at[0] * element_bytes;
  const int64_t* indices = static_cast<const int64_t*>(problem.indices) + at[1];
  auto* const rows = static_cast<std::byte*>(problem.target) + first * sizeof(Word);
  const Index size = problem.sizes[0];
  const size_t stride = problem.strides[0] * element_bytes;
  const size_t data_step = problem.rows.inner_stride(0) * element_bytes;
  const Index index_step = problem.rows.inner_stride(1);
  for (Index row = 0; row < count; ++row, data += data_step, indices += index_step) {
    const Index index = *indices < 0 ? *indices + size : *indices;
    if (index < 0 || index >= size) return row;
    std::memcpy(rows + row * sizeof(Word), data + index * stride, sizeof(Word));
  }
  return count;
}

void GatherAnyRows(const IndexProblem& problem, Index begin, Index end) {
  const size_t element_bytes = SizeOf(problem.dtype);
  const size_t bytes = problem.inner * element_bytes;
  ForEachPlace(problem, begin, end, true, [&](Index row, Index place) {
    std::byte* const to = static_cast<std::byte*>(problem.target) + row * bytes;
    if (place < 0) return void(std::memset(to, 0, bytes));
    std::memcpy(to, static_cast<const std::byte*>(problem.source) + place * element_bytes, bytes);
  });
}

void GatherRange(const IndexProblem& problem, Index begin, Index end) {
  const size_t bytes = problem.inner * SizeOf(problem.dtype);
  VisitWord(bytes, [&]<class Word>() {
    if (bytes != sizeof(Word) || problem.depth != 1 || !problem.wide_indices)
      return GatherAnyRows(problem, begin, end);
    ForEachRun(problem.rows, begin, end, [&](Index first, auto at, Index count) {
      const Index done = GatherWords<Word>(problem, first, at, count);
      GatherAnyRows(problem, first + done, first + count);
    });
  });
}

void GatherRows(const IndexProblem& problem, const KernelArgs& /*args*/, int threads) {
  constexpr Index kCyclesToFindRow = 5;
  ParallelFor(threads, problem.rows.count, kCyclesToFindRow + problem.inner,
              [&](Index begin, Index end, int) { GatherRange(problem, begin, end); });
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
