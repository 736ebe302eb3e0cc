#pragma once

#include "cofactor/runtime/kernel/strided.h"

namespace cofactor {

// A batch of products [m,k]·[k,n], row-major, with a dense result. An operand may be stored as its
// transpose.
struct MatMulShape {
  // One element of the product of the matrices at `a` and `b`.
  template <class T>
  T Element(const T* a, const T* b, Index i, Index j) const {
    const T* const row = a + (transpose_a ? i : i * k);
    const T* const column = b + (transpose_b ? j * k : j);
    T sum = {};
    for (Index l = 0; l < k; ++l)
      sum = sum + row[transpose_a ? l * m : l] * column[transpose_b ? l : l * n];
    return sum;
  }

  // The length of a row, as stored.
  Index pitch_a() const { return transpose_a ? m : k; }
  Index pitch_b() const { return transpose_b ? k : n; }

  Strided<2> batch;  // counts matrices of A and of B
  Index m, n, k;
  bool transpose_a = false;
  bool transpose_b = false;
};

}  // namespace cofactor
