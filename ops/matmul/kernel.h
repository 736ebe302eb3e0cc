#pragma once

#include "cofactor/ops/matmul/problem.h"
#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor {

// MatMul, and the internal operator that it becomes when it absorbs a transpose.
inline constexpr std::array<std::string_view, 2> kProductOps = {"MatMul", "TransposedMatMul"};

// Whether the product reads an operand as its transpose.
inline bool IsTransposed(const Node& product, size_t operand) {
  return product.op->name != "MatMul" && product.Flag(operand == 0 ? "transpose_a" : "transpose_b");
}

// If there is only one B, the matrices of A are stacked into one.
absl::StatusOr<MatMulShape> MatMulShapeOf(const KernelRequest& request);

// Whether each product is large enough to pay for a call to BLAS, and fits its 32-bit sizes.
inline bool SuitsBlas(const MatMulShape& shape, double min_multiplications) {
  return std::max({shape.m, shape.n, shape.k}) <= INT32_MAX &&
         static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k) >=
             min_multiplications;
}

// If B is one matrix or vector, the rows of A belong to the batch.
ItemRanks ProductBatch(const NodeView& view);
std::optional<ItemWork> ProductWork(const NodeView& view);

}  // namespace cofactor
