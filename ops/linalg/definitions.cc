#include "cofactor/ops/batch.h"
#include "cofactor/ops/linalg/condition.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/linalg/matrix_op.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

using Items = std::vector<Dims>;

absl::StatusOr<Items> SquareToSquare(const Items& in, const Node& node) {
  COFACTOR_ASSIGN_OR_RETURN(const Dim n, OrderOf(in[0], node.op->inputs[0].name));
  return Items{Dims{n, n}};
}

absl::StatusOr<Items> SquareToScalars(const Items& in, const Node& node) {
  COFACTOR_RETURN_IF_ERROR(OrderOf(in[0], "A").status());
  return Items(node.op->outputs.size());
}

absl::StatusOr<Items> EigenPairsRule(const Items& in, const Node& /*node*/) {
  COFACTOR_ASSIGN_OR_RETURN(const Dim n, OrderOf(in[0], "A"));
  return Items{Dims{n}, Dims{n, n}};
}

// B is the last input, and meets A along `axis`.
absl::StatusOr<Items> SolutionOf(const Items& in, const Node& node, int axis) {
  const std::string& name = node.op->inputs[0].name;
  COFACTOR_ASSIGN_OR_RETURN(const Dim n, OrderOf(in[0], name));
  Dims x = in.back();
  if (n.Contradicts(x[axis])) {
    return Invalid(name, " has order ", *n.size, ", but B has ", *x[axis].size,
                   axis == 0 ? " rows" : " columns");
  }
  x[axis] = Merge(x[axis], n);
  return Items{x};
}

absl::StatusOr<Items> SolveRule(const Items& in, const Node& node) {
  return SolutionOf(in, node, 0);
}

absl::StatusOr<Items> TriangularSolveRule(const Items& in, const Node& node) {
  return SolutionOf(in, node, node.Flag("left") ? 0 : 1);
}

absl::StatusOr<Items> LuSolveRule(const Items& in, const Node& node) {
  if (in[1][0].Contradicts(in[0][0])) {
    return Invalid("LU has ", *in[0][0].size, " rows, but there are ", *in[1][0].size, " pivots");
  }
  return SolutionOf(in, node, 0);
}

absl::StatusOr<Items> LuFactorRule(const Items& in, const Node& /*node*/) {
  const Dim& m = in[0][0];
  const Dim& n = in[0][1];
  Dim steps = m.SameAs(n) ? m : Dim();
  if (m.size && n.size) steps = std::min(*m.size, *n.size);
  return Items{in[0], Dims{steps}};
}

// A matrix that serves several items of the batch is factored once. The gradient's LuFactor is
// then merged with this one.
std::vector<Value> LowerSolve(const Replacement& r) {
  const Shape a = r.inputs[0].shape();
  if (Product(BatchOf(a)) == Product(BatchOf(*r.outputs[0].type.shape()))) return {};
  const std::vector<Value> factors = r.builder.Apply("LuFactor", {r.inputs[0]}, {}, r.node.check);
  return {LuSolveWithInfo({factors[0], factors[1]}, r.inputs[1]).result, factors[2]};
}

// The L of A = L·Lᵀ, whichever factor the node was given.
Value LowerFactor(const Replacement& r) {
  return r.node.Flag("upper") ? MatrixTranspose(r.inputs[0]) : r.inputs[0];
}

std::vector<Value> LowerCholeskySolve(const Replacement& r) {
  const Value l = LowerFactor(r);
  const Value lt = r.node.Flag("upper") ? r.inputs[0] : MatrixTranspose(l);
  const std::vector<Value> halfway =
      r.builder.Apply("TriangularSolve", {l, r.inputs[1]}, {}, r.node.check);
  return {TriangularSolveWithInfo(lt, halfway[0], {.upper = true}).result, halfway[1]};
}

// A⁻¹ = L⁻ᵀ·L⁻¹
std::vector<Value> LowerCholeskyInverse(const Replacement& r) {
  const Value l = LowerFactor(r);
  const std::vector<Value> inverse =
      r.builder.Apply("TriangularSolve", {l, EyeLike(l)}, {}, r.node.check);
  return {MatMul(MatrixTranspose(inverse[0]), inverse[0]), inverse[1]};
}

}  // namespace

void DefineLinalgOps(Registry& registry) {
  const auto define = [&](const MatrixOp& op) { Define(registry, ToOpDef(op)); };
  const MatrixInput a = {{"A"}};
  const MatrixInput b = {{"B"}};
  define({.name = "Inverse",
          .inputs = {a},
          .outputs = {{"Y"}},
          .item_rule = SquareToSquare,
          .has_info = true});
  define({.name = "Solve",
          .inputs = {a, b},
          .outputs = {{"X"}},
          .item_rule = SolveRule,
          .has_info = true,
          .lower = LowerSolve});
  define({.name = "LuFactor",
          .inputs = {a},
          .outputs = {{"LU"}, {"pivots", kInt32}},
          .item_rule = LuFactorRule,
          .has_info = true});
  define({.name = "LuSolve",
          .inputs = {{{"LU"}}, {{"pivots", kInt32}, 1}, b},
          .outputs = {{"X"}},
          .item_rule = LuSolveRule,
          .has_info = true,
          .attributes = {{"adjoint", 0}}});
  define({.name = "TriangularSolve",
          .inputs = {a, b},
          .outputs = {{"X"}},
          .item_rule = TriangularSolveRule,
          .has_info = true,
          .attributes = {{"upper", 0}, {"left", 1}, {"unit_diagonal", 0}}});
  define({.name = "Cholesky",
          .inputs = {a},
          .outputs = {{"L"}},
          .item_rule = SquareToSquare,
          .has_info = true,
          .attributes = {{"upper", 0}, {"symmetric_grad", 0}}});
  define({.name = "CholeskySolve",
          .inputs = {{{"L"}}, b},
          .outputs = {{"X"}},
          .item_rule = SolveRule,
          .has_info = true,
          .attributes = {{"upper", 0}},
          .lower = LowerCholeskySolve});
  define({.name = "CholeskyInverse",
          .inputs = {{{"L"}}},
          .outputs = {{"Y"}},
          .item_rule = SquareToSquare,
          .has_info = true,
          .attributes = {{"upper", 0}},
          .lower = LowerCholeskyInverse});
  define({.name = "Eigh",
          .inputs = {a},
          .outputs = {{"w"}, {.name = "V", .optional = true}},
          .item_rule = EigenPairsRule,
          .has_info = true,
          .attributes = {{"upper", 0}, {"symmetric_grad", 0}}});
  define({.name = "Det", .inputs = {a}, .outputs = {{"det"}}, .item_rule = SquareToScalars});
  define({.name = "Slogdet",
          .inputs = {a},
          .outputs = {{"sign"}, {"logabsdet"}},
          .item_rule = SquareToScalars});
  define({.name = "Cofactor", .inputs = {a}, .outputs = {{"Y"}}, .item_rule = SquareToSquare});
  DefineConditionCheck(registry);
}

}  // namespace cofactor
