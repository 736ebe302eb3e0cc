#pragma once

#include "cofactor/ops/matmul/problem.h"

namespace cofactor::cpu {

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
