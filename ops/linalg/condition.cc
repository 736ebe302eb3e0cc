#include "cofactor/ops/linalg/condition.h"

#include <cmath>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/linalg/matrix_failure.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/rewrite.h"

namespace cofactor {
namespace {

// The matrix whose condition decides the accuracy of a node, in the type that it is computed in.
// None if there is no such matrix. Rows may be permuted, which changes no norm used here.
Value SystemMatrix(const Node& node, Value first_input) {
  const std::string& op = node.op->name;
  if (!node.op->has_check || op == "Eigh") return {};
  const Value a = kHalfTypes.Has(first_input.dtype()) ? Cast(first_input, kFloat32) : first_input;
  if (op == "LuFactor" && !a.dim(-2).SameAs(a.dim(-1))) return {};
  if (op == "LuSolve") return MatMul(Tril(a, -1) + EyeLike(a), Triu(a));
  if (op.starts_with("Cholesky")) {
    const Value lower = Tril(node.Flag("upper") ? MatrixTranspose(a) : a);
    return op == "Cholesky" ? lower + Triu(MatrixTranspose(lower), 1)
                            : MatMul(lower, MatrixTranspose(lower));
  }
  if (op != "TriangularSolve") return a;
  const int64_t skipped = node.Flag("unit_diagonal") ? 1 : 0;
  const Value triangle = node.Flag("upper") ? Triu(a, skipped) : Tril(a, -skipped);
  return skipped != 0 ? triangle + EyeLike(a) : triangle;
}

// The zero that is added gives an empty matrix its norm.
Value OneNorm(Value a) { return Max(PadAxis(Sum(Abs(a), {-2}), -1, 0, 1), {-1}); }

std::vector<Value> AddConditionCheck(GraphBuilder& builder, const Node& node) {
  std::vector<Value> outputs = builder.Add(node);
  if (const Value a = SystemMatrix(node, builder[node.inputs[0]])) {
    // A node that reports its own failure needs no warning as well.
    const Value condition = OneNorm(a) * OneNorm(InverseWithInfo(a).result);
    Apply("WarnIfIllConditioned", {Where(Equal(outputs.back(), 0), condition, 1)});
  }
  return outputs;
}

// Reports the decimal exponent of each condition number above 1/eps.
template <class T>
Kernel WarningKernel(const KernelRequest& request) {
  static constexpr int kOverflowed = 0;
  const Shape batch = request.inputs[0].shape;
  const auto run = [count = Product(batch)](const KernelArgs& args) {
    for (Index i = 0; i < count; ++i) {
      const T condition = args.in<T>(0)[i];
      if (condition * std::numeric_limits<T>::epsilon() <= 1) continue;
      args.failures.Report(i, std::isfinite(condition)
                                  ? static_cast<int>(std::lround(std::log10(condition)))
                                  : kOverflowed);
    }
    return absl::OkStatus();
  };
  const auto explain = [batch](const FailureRecord& failure) {
    const std::string size =
        failure.code() == kOverflowed ? "0" : absl::StrCat("1e-", failure.code());
    return MatrixFailure(
        failure, batch,
        absl::StrCat("is ill-conditioned: its reciprocal condition number is about ", size,
                     ", below the precision of ", NameOf(DTypeOf<T>())),
        "are");
  };
  return {.run = run, .explain = explain, .only_warns = true};
}

}  // namespace

void DefineConditionCheck(Registry& registry) {
  Define(registry, {.name = "WarnIfIllConditioned",
                    .domain = std::string(kInternalDomain),
                    .types = kFloat32 | kFloat64,
                    .inputs = {{"condition"}},
                    .outputs = {},
                    .shape_rule = [](ShapeContext&) { return absl::OkStatus(); }});
  Types<float, double>::ForEach([&]<class T>() {
    registry.AddKernel("WarnIfIllConditioned", DeviceKind::kCpu, DTypeOf<T>(), WarningKernel<T>);
  });
  registry.AddPass([](Graph graph, const SessionOptions& options) -> absl::StatusOr<Graph> {
    if (!options.check_condition) return graph;
    return Rewrite(graph, AddConditionCheck);
  });
}

}  // namespace cofactor
