#pragma once

#include "cofactor/ops/matmul/problem.h"

namespace cofactor::cpu {

// From this many multiplications in each product, BLAS is faster.
inline constexpr Index kSmallProductLimit = 1024;

// Multiplies one pair of matrices.
template <class T>
using MatrixProduct = void (*)(const MatMulShape&, const T* a, const T* b, T* c);

// For float and double, with this machine's widest vectors.
template <class T>
MatrixProduct<T> SmallProduct();

}  // namespace cofactor::cpu
