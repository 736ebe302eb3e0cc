// The gathers and scatters as both devices see them.
#pragma once

#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/runtime/kernel/failure.h"
#include "cofactor/runtime/kernel/strided.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor {

enum class Reduction { kNone, kAdd, kMul, kMax, kMin };

// Pairs the rows of a dense tensor, each of `inner` elements, with places in the data. A gather
// copies from the data to the rows, and a scatter from the rows to the data.
struct IndexProblem {
  static constexpr int kMaxDepth = 8;

  // The offset in the data of a row, or -1 if its index is out of range. `at` is rows(row).
  COFACTOR_PORTABLE Index Locate(Index row, Strided<2>::Offsets at, bool report) const {
    Index offset = at[0];
    for (int d = 0; d < depth; ++d) {
      const Index index = wide_indices ? static_cast<const int64_t*>(indices)[at[1] + d]
                                       : static_cast<const int32_t*>(indices)[at[1] + d];
      if (index < -sizes[d] || index >= sizes[d]) {
        if (report && row < index_count) failures.Report(at[1] + d, d);
        return -1;
      }
      offset += (index < 0 ? index + sizes[d] : index) * strides[d];
    }
    return offset;
  }

  template <class T>
  COFACTOR_PORTABLE T Combine(T old, T update) const {
    if constexpr (!scalar::kIsComplex<T>) {
      if (reduction == Reduction::kMax) return functions::Greatest(old, update);
      if (reduction == Reduction::kMin) return functions::Least(old, update);
    }
    if (reduction == Reduction::kNone) return update;
    return reduction == Reduction::kAdd ? old + update : old * update;
  }

  Strided<2> rows;    // through the data, but for the indexed axes, and through the indices
  Index index_count;  // rows after these use the same indices again
  Index inner;
  int depth;  // the entries of an index, one for each indexed axis
  Index sizes[kMaxDepth];
  Index strides[kMaxDepth];
  bool wide_indices;
  DType dtype;
  Reduction reduction;

  const void* indices;
  const void* source;
  void* target;
  FailureSink failures;
};

using ScatterTypes =
    Types<float, double, int32_t, int64_t, uint64_t, std::complex<float>, std::complex<double>>;

}  // namespace cofactor
