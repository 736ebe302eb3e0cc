// The definitions of Qr, Eigh, Svd and Eig, and of the operators that are made from Svd.
#include "cofactor/ops/linalg/definitions.h"

#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/linalg/composed/rank.h"
#include "cofactor/ops/linalg/matrix_op.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

using ItemDims = std::vector<Dims>;

absl::StatusOr<ItemDims> EigenPairsRule(const ItemDims& in, const Node& /*node*/) {
  COFACTOR_ASSIGN_OR_RETURN(const Dim n, OrderOf(in[0], "A"));
  return ItemDims{Dims{n}, Dims{n, n}};
}

absl::StatusOr<ItemDims> QrRule(const ItemDims& in, const Node& node) {
  const Dim inner = node.Flag("complete") ? in[0][0] : StepsOf(in[0]);
  return ItemDims{Dims{in[0][0], inner}, Dims{inner, in[0][1]}};
}

absl::StatusOr<ItemDims> SvdRule(const ItemDims& in, const Node& node) {
  const Dim& m = in[0][0];
  const Dim& n = in[0][1];
  const Dim steps = StepsOf(in[0]);
  const bool full = node.Flag("full_matrices");
  return ItemDims{Dims{m, full ? m : steps}, Dims{steps}, Dims{full ? n : steps, n}};
}

absl::StatusOr<ItemDims> PinvRule(const ItemDims& in, const Node& /*node*/) {
  return ItemDims{Dims{in[0][1], in[0][0]}};
}

absl::StatusOr<ItemDims> LstsqRule(const ItemDims& in, const Node& /*node*/) {
  if (in[0][0].Contradicts(in[1][0]))
    return Invalid("A has ", *in[0][0].size, " rows, but B has ", *in[1][0].size);
  return ItemDims{Dims{in[0][1], in[1][1]}, Dims{}, Dims{StepsOf(in[0])}};
}

// A⁺ = scaled_v·Uᴴ. The cutoff is the node's last two inputs.
struct Pseudoinverse {
  explicit Pseudoinverse(const Replacement& r) {
    const Value a = r.inputs[0];
    // Both steps on a thin matrix, and then on its R, have a thread or a lane to themselves.
    const Shape shape = a.shape();
    const bool thin = shape.back() > 1 && shape.back() <= 4 && shape.end()[-2] > shape.back() &&
                      shape.end()[-2] <= 32;
    const std::vector<Value> qr = thin ? r.builder.Apply("Qr", {a}) : std::vector{Value(), a};
    const std::vector<Value> svd = r.builder.Apply("Svd", {qr[1]}, {}, r.node.check);
    uh = Adjoint(thin ? MatMul(qr[0], svd[0]) : svd[0]);
    s = svd[1];
    info = svd[3];
    kept = AboveCutoff(a, s, {r.inputs.end()[-2], r.inputs.back()});
    scaled_v = Adjoint(svd[2]) * Cast(Unsqueeze(Where(kept, 1 / s, 0), {-2}), a.dtype());
  }

  Value scaled_v;
  Value uh;
  Value s;
  Value kept;
  Value info;
};

std::vector<Value> LowerPinv(const Replacement& r) {
  const Pseudoinverse p(r);
  return {MatMul(p.scaled_v, p.uh), p.info};
}

std::vector<Value> LowerLstsq(const Replacement& r) {
  const Pseudoinverse p(r);
  const auto to_output = [&](Value x, size_t i) {
    const Shape shape = *r.outputs[i].type.shape();
    return x.shape() == shape ? x : Expand(x, r.builder.Vector(shape));
  };
  return {MatMul(p.scaled_v, MatMul(p.uh, r.inputs[1])),
          to_output(Sum(Cast(p.kept, kInt32), {-1}), 1), to_output(p.s, 2), p.info};
}

}  // namespace

std::vector<MatrixOp> DecompositionOps() {
  const MatrixInput a = {{"A"}};
  const MatrixInput rtol = {{.name = "rtol", .types = kFloatTypes, .optional = true}, 0};
  const MatrixInput atol = {{.name = "atol", .types = kFloatTypes, .optional = true}, 0};
  const auto optional = [](const char* name, DType (*from_type)(DType) = nullptr) {
    return OutputDef{.name = name, .optional = true, .from_type = from_type};
  };
  return {{.name = "Qr",
           .inputs = {a},
           .outputs = {optional("Q"), {"R"}},
           .item_dims = QrRule,
           .item_rule = QrWork,
           .attributes = {{"complete", 0}}},
          {.name = "Eigh",
           .inputs = {a},
           .outputs = {{.name = "w", .from_type = RealTypeOf}, optional("V")},
           .item_dims = EigenPairsRule,
           .item_rule = SpectrumWork,
           .has_info = true,
           .attributes = {{"upper", 0}, {"symmetric_grad", 0}}},
          {.name = "Eig",
           .inputs = {a},
           .outputs = {{.name = "w", .from_type = ComplexTypeOf}, optional("V", ComplexTypeOf)},
           .item_dims = EigenPairsRule,
           .has_info = true},
          {.name = "Svd",
           .inputs = {a},
           .outputs = {optional("U"), {.name = "S", .from_type = RealTypeOf}, optional("Vh")},
           .item_dims = SvdRule,
           .item_rule = SpectrumWork,
           .has_info = true,
           .attributes = {{"full_matrices", 0}}},
          {.name = "Pinv",
           .inputs = {a, rtol, atol},
           .outputs = {{"Y"}},
           .item_dims = PinvRule,
           .has_info = true,
           .lower = LowerPinv},
          {.name = "Lstsq",
           .inputs = {a, {{"B"}}, rtol, atol},
           .outputs = {{"X"}, {"rank", kInt32, true}, optional("S", RealTypeOf)},
           .item_dims = LstsqRule,
           .has_info = true,
           .lower = LowerLstsq}};
}

}  // namespace cofactor
