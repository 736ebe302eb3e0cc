// Real products of middle size, on our own threads. OpenBLAS packs both operands in each call, and
// its threads would compete with ours from one node to the next.
#pragma once

#include "cofactor/ops/matmul/problem.h"

namespace cofactor::cpu {

// A product is made in blocks of this many rows and `columns` columns, which are independent.
inline constexpr Index kRowsInBlock = 192;

template <class T>
struct PanelProduct {
  // Code for the best SIMD target of this machine.
  static PanelProduct Best();

  Index columns;
  void (*multiply_block)(const MatMulShape& shape, const T* a, const T* b, T* c, Index top,
                         Index left);
};

}  // namespace cofactor::cpu
