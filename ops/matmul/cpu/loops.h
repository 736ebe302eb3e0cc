// Real products of small and middle size, on our own threads. OpenBLAS packs both operands in each
// call, and its threads would compete with ours from one node to the next.
#pragma once

#include "cofactor/ops/matmul/problem.h"

namespace cofactor::cpu {

// One of middle size is made in blocks of this many rows and a multiple of `columns` columns,
// which are independent.
inline constexpr Index kRowsInBlock = 192;

template <class T>
struct PanelProduct {
  // Code for the best SIMD target of this machine.
  static PanelProduct Best();

  Index columns;
  void (*multiply_block)(const MatMulShape& shape, const T* a, const T* b, T* c, Index top,
                         Index left, Index right);
};

// From this many multiplications in each product, BLAS is faster.
inline constexpr Index kSmallProductLimit = 1024;
inline constexpr Index kSmallProductWithVectorLimit = 1 << 15;

// Multiplies `count` pairs of matrices, which follow one another along the last axis of the batch.
template <class T>
using MatrixProducts = void (*)(const MatMulShape&, const T* a, const T* b, T* c, Index count);

// For float and double, with this machine's widest vectors.
template <class T>
MatrixProducts<T> SmallProducts(const MatMulShape& shape);

}  // namespace cofactor::cpu
