#pragma once

#include "cofactor/ops/matmul/problem.h"
#include "cofactor/runtime/kernel.h"

namespace cofactor {

// If there is only one B, the matrices of A are stacked into one.
absl::StatusOr<MatMulShape> MatMulShapeOf(const KernelRequest& request);

// Whether each product is large enough to pay for a call to BLAS, and fits its 32-bit sizes.
inline bool SuitsBlas(const MatMulShape& shape, double min_multiplications) {
  return std::max({shape.m, shape.n, shape.k}) <= INT32_MAX &&
         static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k) >=
             min_multiplications;
}

}  // namespace cofactor
