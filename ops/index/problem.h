// Gather and ScatterND as both devices see them.
#pragma once

#include "cofactor/runtime/dtype.h"
#include "cofactor/runtime/failure.h"

namespace cofactor {

// The position that an index stands for, or -1 if it is out of range.
COFACTOR_PORTABLE Index Resolve(Index index, Index size) {
  if (index < -size || index >= size) return -1;
  return index < 0 ? index + size : index;
}

// Takes [outer, count, inner] from data of [outer, size, inner].
struct GatherProblem {
  // Copies the elements [begin, end) of one of the outer × count rows of the result.
  template <class Word>
  COFACTOR_PORTABLE void CopyRow(Index row, Index begin, Index end) const {
    const Index which = row % count;
    const Index position = Resolve(wide_indices ? static_cast<const int64_t*>(indices)[which]
                                                : static_cast<const int32_t*>(indices)[which],
                                   size);
    if (position < 0 && row < count && begin == 0) failures.Report(which, 0);
    const Index source = (row / count * size + position) * inner;
    for (Index i = begin; i < end; ++i) {
      static_cast<Word*>(output)[row * inner + i] =
          position < 0 ? Word{} : static_cast<const Word*>(data)[source + i];
    }
  }

  Index outer, size, count, inner;
  size_t element_bytes;
  bool wide_indices;
  const void* data = nullptr;
  const void* indices = nullptr;
  void* output = nullptr;
  FailureSink failures = {};
};

// Applies `count` rows of `inner` updates to an output that already holds the data.
struct ScatterProblem {
  static constexpr int kMaxDepth = 8;

  // Applies the columns [begin, end) of every row, in order, so that repeated indices have one
  // result.
  template <class T>
  COFACTOR_PORTABLE void ApplyColumns(Index begin, Index end) const {
    for (Index row = 0; row < count; ++row) {
      Index target = 0;
      for (int d = 0; d < depth && target >= 0; ++d) {
        const Index position = Resolve(indices[row * depth + d], sizes[d]);
        if (position < 0 && begin == 0) failures.Report(row * depth + d, d);
        target = position < 0 ? -1 : target * sizes[d] + position;
      }
      for (Index i = begin; i < end && target >= 0; ++i) {
        T& element = static_cast<T*>(output)[target * inner + i];
        const T update = static_cast<const T*>(updates)[row * inner + i];
        element = adds ? element + update : update;
      }
    }
  }

  Index count, inner;
  int depth;
  bool adds;
  DType dtype;
  Index sizes[kMaxDepth] = {};
  const int64_t* indices = nullptr;
  const void* updates = nullptr;
  void* output = nullptr;
  FailureSink failures = {};
};

using ScatterTypes = Types<float, double, int32_t, int64_t>;

}  // namespace cofactor
