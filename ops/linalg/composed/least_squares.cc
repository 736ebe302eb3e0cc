#include "cofactor/ops/control/control.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/linalg/composed/norms.h"
#include "cofactor/ops/linalg/composed/rank.h"
#include "cofactor/ops/linalg/definitions.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

// With fewer, the SVD costs less than the branches.
constexpr int kMinColumns = 16;
// Open sizes need one of the branches anyway.
constexpr int kMinOpenColumns = 7;

bool MayUseQr(const Graph& graph, const Node& node, const std::vector<bool>& used) {
  const std::optional<Dims>& dims = graph[node.inputs[0]].type.dims;
  if (!dims) return false;
  const int64_t columns = dims->back().size.value_or(kMinColumns);
  return columns >= kMinColumns && dims->end()[-2].size.value_or(columns) >= columns &&
         (node.inputs[2] == kNoValue || graph[node.inputs[2]].type.shape() == Shape()) &&
         node.inputs[3] == kNoValue &&
         std::none_of(node.outputs.begin() + 1, node.outputs.end(),
                      [&](ValueId id) { return used[id]; });
}

// s₁/sₙ is at most ‖R‖·‖R⁻¹‖ in Frobenius' norm. If that is well below 1/rtol, no value is dropped.
Value LeastSquaresByQr(Value a, Value b, Value rtol, bool check) {
  // A stated atol keeps this pass from taking the node again.
  const auto by_svd = [&] {
    return a.builder().Apply("Lstsq", {a, b, rtol, ScalarLike(rtol, 0)}, {}, check)[0];
  };
  const auto by_qr = [&] {
    const QrFactors qr = Qr(a);
    const auto solve = [&](Value rhs) {
      return TriangularSolveWithInfo(qr.r, rhs, {.upper = true}).result;
    };
    const Value x = solve(MatMul(Adjoint(qr.q), b));
    const Value proved = Less(MatrixNorm(qr.r) * MatrixNorm(solve(EyeLike(qr.r))) * rtol, 0.25);
    return If(
        Greater(Min(Cast(proved, kFloat32)), 0), [&] { return std::vector{x}; },
        [&] { return std::vector{Where(Unsqueeze(proved, {-2, -1}), x, by_svd())}; });
  };
  if (a.dim(-2).size && a.dim(-1).size) return by_qr()[0];
  const Value columns = SizeAlong(a, -1);
  return If(
      Or(Less(columns, kMinOpenColumns), Less(SizeAlong(a, -2), columns)),
      [&] { return std::vector{by_svd()}; }, by_qr)[0];
}

}  // namespace

void AddLeastSquaresPass(Registry& registry) {
  registry.AddPass(
      [op = registry.FindOp("Lstsq")](Graph graph, const SessionOptions&) -> absl::StatusOr<Graph> {
        if (std::ranges::count(graph.nodes, op, &Node::op) == 0) return graph;
        const std::vector<bool> used = graph.UsedValues();
        return Rewrite(graph, [&](GraphBuilder& builder, Node node) {
          if (node.op != op || !MayUseQr(builder.graph(), node, used))
            return builder.Add(std::move(node));
          std::vector<Value> outputs(node.outputs.size());
          const DType dtype = builder.graph().ElementType(node);
          const auto wide = [&](size_t i) {
            return Cast(builder[node.inputs[i]], ComputedTypeOf(dtype));
          };
          const Value a = wide(0);
          const Value rtol = node.inputs[2] == kNoValue
                                 ? DefaultRtol(a)
                                 : Cast(builder[node.inputs[2]], RealTypeOf(a.dtype()));
          outputs[0] = Cast(LeastSquaresByQr(a, wide(1), rtol, node.check), dtype);
          return outputs;
        });
      });
}

}  // namespace cofactor
