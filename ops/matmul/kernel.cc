#include "cofactor/ops/matmul/kernel.h"

#include "cofactor/ops/batch.h"
#include "cofactor/runtime/make_strided.h"

namespace cofactor {

absl::StatusOr<MatMulShape> MatMulShapeOf(const KernelRequest& request) {
  const Shape& a = request.inputs[0].shape;
  const Shape& b = request.inputs[1].shape;
  const Index n = b.size() > 1 ? b.back() : 1;
  if (Product(BatchOf(b)) == 1) return MatMulShape{{}, Product(BatchOf(a, 1)), n, a.back()};
  const Shape batch = BatchOf(request.outputs[0].shape, a.size() > 1 ? 2 : 1);
  COFACTOR_ASSIGN_OR_RETURN(const auto walk, MakeBroadcast<2>(batch, {BatchOf(a), BatchOf(b)}));
  return MatMulShape{walk, a.size() > 1 ? a[a.size() - 2] : 1, n, a.back()};
}

}  // namespace cofactor
