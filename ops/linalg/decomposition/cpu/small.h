#pragma once

#include "cofactor/ops/lanes/batch_range.h"
#include "cofactor/ops/linalg/decomposition/problem.h"

namespace cofactor::cpu {

// Small: one matrix at a time with its columns as vectors, as long as it stays in the
// second-level cache. LAPACK does not block at these sizes, and works by calls for each column.
template <class T>
bool SuitsVectors(const DecompositionShape& s) {
  constexpr Index kMaxWorkBytes = 800 << 10;
  return s.task != Decomposition::kEig && s.WorkElements() * Index{sizeof(T)} <= kMaxWorkBytes;
}

// Columns are whole vectors, and an odd number of them, which spreads them over the sets of a
// cache.
template <class T>
Index PaddedLength(Index length) {
  constexpr Index kCount = kMaxVectorBytes / sizeof(T);
  return ((length + kCount - 1) / kCount | 1) * kCount;
}

// The three matrices, two vectors, and for each column two τ and two numbers in float64.
template <class T>
Index SmallScratchBytes(const DecompositionShape& s) {
  const Index n = s.columns();
  return Index{sizeof(T)} * (PaddedLength<T>(s.rows()) * (n + s.width() + 2) +
                             PaddedLength<T>(n) * (8 + (s.task == Decomposition::kQr ? 0 : n)));
}

// Does to the arrays of a DecompositionWork what a library does, and returns whether it converged.
template <class T>
bool DecomposeSmall(const DecompositionShape& shape, T* a, T* u, T* v, RealType<T>* values,
                    std::byte* scratch);

}  // namespace cofactor::cpu
