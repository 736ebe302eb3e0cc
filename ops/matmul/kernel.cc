#include "cofactor/ops/matmul/kernel.h"

#include "cofactor/ops/batch.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {

absl::StatusOr<MatMulShape> MatMulShapeOf(const KernelRequest& request) {
  Shape a = request.inputs[0].shape;
  Shape b = request.inputs[1].shape;
  const bool transpose_a = IsTransposed(request.node, 0);
  const bool transpose_b = IsTransposed(request.node, 1);
  if (transpose_a) std::swap(a.end()[-2], a.back());
  if (transpose_b) std::swap(b.end()[-2], b.back());
  const Index n = b.size() > 1 ? b.back() : 1;
  if (Product(BatchOf(b)) == 1 && !transpose_a)
    return MatMulShape{{}, Product(BatchOf(a, 1)), n, a.back(), false, transpose_b};
  const Shape batch =
      BatchOf(request.outputs[0].shape, (a.size() > 1 ? 1 : 0) + (b.size() > 1 ? 1 : 0));
  COFACTOR_ASSIGN_OR_RETURN(const auto walk, MakeBroadcast<2>(batch, {BatchOf(a), BatchOf(b)}));
  return MatMulShape{walk, a.size() > 1 ? a.end()[-2] : 1, n, a.back(), transpose_a, transpose_b};
}

}  // namespace cofactor
