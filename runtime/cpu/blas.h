// BLAS for each of BlasTypes. Matrices are column-major, and sizes 32-bit.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace cofactor::blas {

// Calls body(item, worker) for each item of a batch, where `body` calls BLAS. Small items are split
// over the pool with BLAS on one thread; few large ones run in turn with BLAS on all.
void ForEachItem(int threads, int64_t count, int64_t cycles_per_item,
                 absl::FunctionRef<void(int64_t item, int worker)> body);
// An upper bound on the `worker`s of ForEachItem, for sizing a workspace.
int Workers(int threads, int64_t count, int64_t cycles_per_item);

// C = op(A)·op(B), where op is 'N' or 'T'.
template <class T>
void Gemm(char op_a, char op_b, int m, int n, int k, const T* a, int lda, const T* b, int ldb, T* c,
          int ldc);

// Overwrites B with X, where op(A)·X = B (side 'L') or X·op(A) = B (side 'R').
template <class T>
void Trsm(char side, char triangle, char op, char diagonal, int m, int n, const T* a, int lda, T* b,
          int ldb);

// Overwrites the vector b with x, where op(A)·x = b.
template <class T>
void Trsv(char triangle, char op, char diagonal, int n, const T* a, int lda, T* b, int stride);

}  // namespace cofactor::blas
