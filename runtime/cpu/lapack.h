// LAPACK for each of BlasTypes. Matrices are column-major, and sizes 32-bit. Call it inside
// blas::ForEachItem, which sets its threads.
#pragma once

#include <cstddef>

#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::lapack {

// LU with row pivoting. A zero pivot shows on the diagonal of the result.
template <class T>
void Getrf(int m, int n, T* a, int lda, int* pivots);

// Cholesky of the lower triangle. Returns the order of a leading minor that is not positive, or 0.
template <class T>
int Potrf(int n, T* a, int lda);

// Of a dense m×n matrix that is not empty, and which they overwrite. Those that iterate return
// whether they converged.
template <class T>
struct Decompositions {
  using Real = RealType<T>;

  size_t ScratchBytes() const;

  // geqrf, and unless `q` is null the first `width` columns of Q.
  void Qr(T* a, T* tau, T* q) const;
  // syevd or heevd of the lower triangle, with the vectors in its place.
  bool Eigh(bool with_vectors, T* a, Real* values) const;
  // gesdd, for m ≥ n. U has `width` columns, which is m or n.
  bool Svd(bool with_vectors, T* a, Real* values, T* u, T* vh) const;
  // geev. The 2·n parts of the values are paired if T is complex, and otherwise in two arrays.
  bool Eig(bool with_vectors, T* a, Real* values, T* vectors) const;

  int m;
  int n;
  int width;
  std::byte* scratch = nullptr;
};

}  // namespace cofactor::lapack
