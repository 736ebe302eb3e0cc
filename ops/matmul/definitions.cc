#include "cofactor/ops/batch.h"
#include "cofactor/ops/matmul/einsum.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

absl::Status MatMulRule(ShapeContext& context) {
  std::array operands = {context.dims(0), context.dims(1)};
  for (const size_t i : {0, 1}) {
    if (!IsTransposed(context.node(), i)) continue;
    if (operands[i].size() < 2) return Invalid("a transposed operand is not a matrix");
    std::swap(operands[i].end()[-2], operands[i].back());
  }
  const auto& [a, b] = operands;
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

// The x of a value that is MatrixTranspose(x); otherwise none.
Value Untransposed(Value value) {
  if (value.info().producer < 0 || value.rank() < 2) return {};
  const Node& node = value.builder().graph().nodes[value.info().producer];
  if (node.op->name != "Transpose") return {};
  std::vector<int> permutation = *PermutationOf(node, value.rank());
  std::swap(permutation.end()[-2], permutation.back());
  return std::ranges::is_sorted(permutation) ? value.builder()[node.inputs[0]] : Value();
}

std::vector<Value> AbsorbTransposes(const Replacement& r) {
  const Value a = Untransposed(r.inputs[0]);
  const Value b = Untransposed(r.inputs[1]);
  if ((!a && !b) || Registry::Default().IsOverridden(*r.node.op, r.device, r.inputs[0].dtype()))
    return {};
  return {Apply("TransposedMatMul", {a ? a : r.inputs[0], b ? b : r.inputs[1]},
                {{"transpose_a", a ? 1 : 0}, {"transpose_b", b ? 1 : 0}})};
}

std::vector<Value> RestoreTransposes(const Replacement& r) {
  const auto operand = [&](size_t i) {
    return IsTransposed(r.node, i) ? MatrixTranspose(r.inputs[i]) : r.inputs[i];
  };
  return {MatMul(operand(0), operand(1))};
}

}  // namespace

void DefineMatMulOps(Registry& registry) {
  constexpr TypeSet kTypes = kInexactTypes | kIndexTypes | kUint32 | kUint64;
  Define(registry, {.name = "MatMul",
                    .types = kTypes,
                    .inputs = {{"A"}, {"B"}},
                    .shape_rule = MatMulRule,
                    .batch_rule = ProductBatch,
                    .item_rule = ProductWork,
                    .lower = AbsorbTransposes});
  Define(registry, {.name = "TransposedMatMul",
                    .domain = std::string(kInternalDomain),
                    .types = kTypes,
                    .inputs = {{"A"}, {"B"}},
                    .attributes = {{"transpose_a", 0}, {"transpose_b", 0}},
                    .shape_rule = MatMulRule,
                    .batch_rule = ProductBatch,
                    .item_rule = ProductWork,
                    .export_as = RestoreTransposes});
  Define(registry, {.name = "Einsum",
                    .types = kTypes,
                    .inputs = {{.name = "Inputs", .variadic = true}},
                    .attributes = {{"equation", ""}},
                    .required_attributes = {"equation"},
                    .shape_rule = EinsumRule,
                    .lower = LowerEinsum});
}

}  // namespace cofactor
