#include "cofactor/ops/batch.h"
#include "cofactor/ops/matmul/einsum.h"
#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

absl::Status MatMulRule(ShapeContext& context) {
  const Dims& a = context.dims(0);
  const Dims& b = context.dims(1);
  if (a.empty() || b.empty()) return Invalid("an operand is a scalar");
  const Dim& rows_of_b = b[BatchOf(b).size()];
  if (a.back().Contradicts(rows_of_b)) {
    return Invalid("A has ", *a.back().size, " columns, but B has ", *rows_of_b.size, " rows");
  }
  COFACTOR_ASSIGN_OR_RETURN(Dims dims, Broadcast(BatchOf(a), BatchOf(b)));
  if (a.size() > 1) dims.push_back(a[a.size() - 2]);
  if (b.size() > 1) dims.push_back(b.back());
  return context.SetDims(dims);
}

}  // namespace

void DefineMatMulOps(Registry& registry) {
  Define(registry, {.name = "MatMul",
                    .types = kInexactTypes,
                    .inputs = {{"A"}, {"B"}},
                    .shape_rule = MatMulRule});
  Define(registry, {.name = "Einsum",
                    .types = kInexactTypes,
                    .inputs = {{.name = "Inputs", .variadic = true}},
                    .attributes = {{"equation", ""}},
                    .required_attributes = {"equation"},
                    .shape_rule = EinsumRule,
                    .lower = LowerEinsum});
}

}  // namespace cofactor
