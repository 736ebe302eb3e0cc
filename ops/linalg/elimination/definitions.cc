// The definitions of the operators that rest on Gaussian elimination.
#include "cofactor/ops/linalg/definitions.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/linalg/matrix_op.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

using Items = std::vector<Dims>;

absl::StatusOr<Items> SquareToScalars(const Items& in, const Node& node) {
  COFACTOR_RETURN_IF_ERROR(OrderOf(in[0], "A").status());
  return Items(node.op->outputs.size());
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
  return Items{in[0], Dims{StepsOf(in[0])}};
}

// A matrix that serves several items of the batch is factored once. The gradient's LuFactor is
// then merged with this one.
std::vector<Value> LowerSolve(const Replacement& r) {
  const Shape a = r.inputs[0].shape();
  if (Product(BatchOf(a)) == Product(BatchOf(*r.outputs[0].type.shape()))) return {};
  const std::vector<Value> factors = r.builder.Apply("LuFactor", {r.inputs[0]}, {}, r.node.check);
  return {LuSolveWithInfo({factors[0], factors[1]}, r.inputs[1]).result, factors[2]};
}

std::vector<Value> LowerCholeskySolve(const Replacement& r) {
  const bool upper = r.node.Flag("upper");
  // Fᴴ·X = B is Xᴴ·F = Bᴴ, which spares a copy of the factor F.
  const auto solve = [&](Value b, bool adjoint, bool check) {
    std::vector<Value> found =
        r.builder.Apply("TriangularSolve", {r.inputs[0], adjoint ? Adjoint(b) : b},
                        {{"upper", int64_t{upper}}, {"left", int64_t{!adjoint}}}, check);
    if (adjoint) found[0] = Adjoint(found[0]);
    return found;
  };
  const std::vector<Value> halfway = solve(r.inputs[1], upper, r.node.check);
  return {solve(halfway[0], !upper, false)[0], halfway[1]};
}

// A⁻¹ = L⁻ᴴ·L⁻¹
std::vector<Value> LowerCholeskyInverse(const Replacement& r) {
  const Value l = r.node.Flag("upper") ? Adjoint(r.inputs[0]) : r.inputs[0];
  const std::vector<Value> inverse =
      r.builder.Apply("TriangularSolve", {l, EyeLike(l)}, {}, r.node.check);
  return {MatMul(Adjoint(inverse[0]), inverse[0]), inverse[1]};
}

Value IfSquare(const Node& /*node*/, Value a) { return a.dim(-2).SameAs(a.dim(-1)) ? a : Value(); }
Value AsGiven(const Node& /*node*/, Value a) { return a; }
Value ProductOfLu(const Node& /*node*/, Value lu) {
  return MatMul(Tril(lu, -1) + EyeLike(lu), Triu(lu));
}

Value TriangleThatIsRead(const Node& node, Value a) {
  const int64_t skipped = node.Flag("unit_diagonal") ? 1 : 0;
  const Value triangle = node.Flag("upper") ? Triu(a, skipped) : Tril(a, -skipped);
  return skipped != 0 ? triangle + EyeLike(a) : triangle;
}

Value HermitianFromTriangle(const Node& node, Value a) {
  const Value lower = node.Flag("upper") ? Adjoint(a) : a;
  const Value half = (Tril(lower) + Tril(lower, -1)) * 0.5;
  return half + Adjoint(half);
}

Value ProductOfCholesky(const Node& node, Value factor) {
  const Value l = Tril(node.Flag("upper") ? Adjoint(factor) : factor);
  return MatMul(l, Adjoint(l));
}

}  // namespace

std::vector<MatrixOp> EliminationOps() {
  std::vector<MatrixOp> ops;
  const auto define = [&](MatrixOp op) {
    op.item_rule = EliminationWork;
    ops.push_back(std::move(op));
  };
  const MatrixInput a = {{"A"}};
  const MatrixInput b = {{"B"}};
  define({.name = "Inverse",
          .inputs = {a},
          .outputs = {{"Y"}},
          .item_dims = SquareToSquare,
          .has_info = true,
          .system_matrix = AsGiven});
  define({.name = "Solve",
          .inputs = {a, b},
          .outputs = {{"X"}},
          .item_dims = SolveRule,
          .has_info = true,
          .lower = LowerSolve,
          .system_matrix = AsGiven});
  define({.name = "LuFactor",
          .inputs = {a},
          .outputs = {{"LU"}, {"pivots", kInt32}},
          .item_dims = LuFactorRule,
          .has_info = true,
          .system_matrix = IfSquare});
  define({.name = "LuSolve",
          .inputs = {{{"LU"}}, {{"pivots", kInt32}, 1}, b},
          .outputs = {{"X"}},
          .item_dims = LuSolveRule,
          .has_info = true,
          .attributes = {{"adjoint", 0}},
          .system_matrix = ProductOfLu});
  define({.name = "TriangularSolve",
          .inputs = {a, b},
          .outputs = {{"X"}},
          .item_dims = TriangularSolveRule,
          .has_info = true,
          .attributes = {{"upper", 0}, {"left", 1}, {"unit_diagonal", 0}},
          .system_matrix = TriangleThatIsRead});
  define({.name = "Cholesky",
          .inputs = {a},
          .outputs = {{"L"}},
          .item_dims = SquareToSquare,
          .has_info = true,
          .attributes = {{"upper", 0}, {"symmetric_grad", 0}},
          .system_matrix = HermitianFromTriangle});
  define({.name = "CholeskySolve",
          .inputs = {{{"L"}}, b},
          .outputs = {{"X"}},
          .item_dims = SolveRule,
          .has_info = true,
          .attributes = {{"upper", 0}},
          .lower = LowerCholeskySolve,
          .system_matrix = ProductOfCholesky});
  define({.name = "CholeskyInverse",
          .inputs = {{{"L"}}},
          .outputs = {{"Y"}},
          .item_dims = SquareToSquare,
          .has_info = true,
          .attributes = {{"upper", 0}},
          .lower = LowerCholeskyInverse,
          .system_matrix = ProductOfCholesky});
  define({.name = "Det", .inputs = {a}, .outputs = {{"det"}}, .item_dims = SquareToScalars});
  define({.name = "Slogdet",
          .inputs = {a},
          .outputs = {{"sign"}, {.name = "logabsdet", .from_type = RealTypeOf}},
          .item_dims = SquareToScalars});
  define({.name = "Cofactor", .inputs = {a}, .outputs = {{"Y"}}, .item_dims = SquareToSquare});
  return ops;
}

}  // namespace cofactor
