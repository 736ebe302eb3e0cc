// Scaling and squaring: exp(A) = exp(A/2ˢ)^(2ˢ), with an s of its own for each matrix.
//
// The power is held as D + E, where D is diagonal, with 1 where the power's diagonal is still near
// 1 and 0 elsewhere. So a part of A that is small beside its norm keeps its digits through any
// number of squarings, as in expm1, and so does a part that decays.
#include <cmath>
#include <numbers>

#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/linalg/composed/norms.h"
#include "cofactor/ops/linalg/definitions.h"
#include "cofactor/ops/linalg/matrix_op.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// exp(A) − I by Taylor's series, to full precision for a norm up to 1/2. Horner's scheme runs in
// A².
Value ExpMinusIdentity(Value a) {
  const int degree = RealTypeOf(a.dtype()) == kFloat32 ? 8 : 14;
  const Value square = MatMul(a, a);
  Value sum;
  for (int k = degree; k > 0; k -= 2) {
    const Value terms = a * (1 / std::tgamma(k)) + square * (1 / std::tgamma(k + 1));
    sum = sum ? terms + MatMul(square, sum) : terms;
  }
  return sum;
}

// (D + E)² = D + (D + E)·E + E·D
std::array<Value, 2> Squared(const std::array<Value, 2>& parts) {
  const auto [ones, rest] = parts;
  const Value power = ones + rest;
  const Value decayed = Less(Abs(power), 0.5);
  const Value d = Where(decayed, 0, ones);
  const Value e = Where(decayed, power, rest);
  return {d, MatMul(power, e) + e * Sum(d, {-2}, true)};
}

Value ScaleAndSquare(Value given) {
  const Value a = Cast(given, ComputedTypeOf(given.dtype()));
  const Value norm = Unsqueeze(MatrixNorm(a, Norm::kOne), {-2, -1});
  const Value zero_or_nan = norm * 0;
  const Value needed = Ceil(Log(norm) * std::numbers::log2e) + 1;
  const Value squarings = Where(Greater(needed + zero_or_nan, 0), needed, 0);
  const Value scale = Pow(ScalarLike(needed, 2), -squarings) + zero_or_nan;
  const Value rest = ExpMinusIdentity(a * Cast(scale, a.dtype()));

  const Value positions = Iota(SizeAlong(a, -1));
  const Value identity = Cast(Equal(Unsqueeze(positions, {1}), positions), a.dtype());
  // Where the host runs the loop, an iteration costs a GPU more than its arithmetic. So each
  // squares twice.
  const auto square_twice = [](Value, const std::vector<Value>& carried) {
    const Value active = carried[0];
    const Value left = carried[1];
    const Value once_more = And(active, Greater(left, 1));
    const Value still = And(active, Greater(left, 2));
    const std::array<Value, 2> once = Squared({carried[2], carried[3]});
    const std::array<Value, 2> twice = Squared(once);
    std::vector next = {AnyItem(still), still, Where(active, left - 2, left)};
    for (const int i : {0, 1})
      next.push_back(Where(once_more, twice[i], Where(active, once[i], carried[2 + i])));
    return next;
  };
  const Value active = Greater(squarings, 0);
  const std::vector<Value> last = Loop(
      {}, AnyItem(active), {active, squarings, Expand(identity, ShapeOf(a)), rest}, square_twice);
  return Cast(last[2] + last[3], given.dtype());
}

Value ExpandMatrixExp(Value a) {
  const std::optional<int64_t> order = a.dim(-1).size;
  const Value is_scalar =
      order ? a.builder().Scalar(order == 1 ? 1 : 0, kBool) : Equal(SizeAlong(a, -1), 1);
  return If(
      is_scalar, [&] { return std::vector{Exp(a + a * 0)}; },
      [&] { return std::vector{ScaleAndSquare(a)}; })[0];
}

}  // namespace

void DefineMatrixExp(Registry& registry) {
  Define(registry, ToOpDef({.name = "MatrixExp",
                            .inputs = {{{"A"}}},
                            .outputs = {{"Y"}},
                            .item_dims = SquareToSquare}));
  // A lowering rule would come too late, since a loop may cut the graph into stages.
  registry.AddPass([op = registry.FindOp("MatrixExp")](
                       Graph graph, const SessionOptions&) -> absl::StatusOr<Graph> {
    if (std::ranges::count(graph.nodes, op, &Node::op) == 0) return graph;
    return Rewrite(graph, [&](GraphBuilder& builder, Node node) {
      return node.op == op ? std::vector{ExpandMatrixExp(builder[node.inputs[0]])}
                           : builder.Add(std::move(node));
    });
  });
}

}  // namespace cofactor
