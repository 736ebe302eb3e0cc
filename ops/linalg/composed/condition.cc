#include <cmath>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/linalg/composed/norms.h"
#include "cofactor/ops/linalg/definitions.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/linalg/solver.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

using SystemMatrices = std::map<std::string, SystemMatrix>;

std::vector<Value> AddConditionCheck(const SystemMatrices& systems, GraphBuilder& builder,
                                     const Node& node) {
  std::vector<Value> outputs = builder.Add(node);
  const auto system = systems.find(node.op->name);
  if (system == systems.end()) return outputs;
  const Value given = builder[node.inputs[0]];
  if (const Value a = system->second(node, Cast(given, ComputedTypeOf(given.dtype())))) {
    // A node that reports its own failure needs no warning as well.
    const Value condition =
        MatrixNorm(a, Norm::kOne) * MatrixNorm(InverseWithInfo(a).result, Norm::kOne);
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

void DefineConditionCheck(Registry& registry, const std::vector<MatrixOp>& ops) {
  SystemMatrices systems;
  for (const MatrixOp& op : ops) {
    if (op.system_matrix) systems[op.name] = op.system_matrix;
  }
  Define(registry, {.name = "WarnIfIllConditioned",
                    .domain = std::string(kInternalDomain),
                    .types = kFloat32 | kFloat64,
                    .inputs = {{"condition"}},
                    .outputs = {},
                    .shape_rule = [](ShapeContext&) { return absl::OkStatus(); }});
  Types<float, double>::ForEach([&]<class T>() {
    registry.AddKernel("WarnIfIllConditioned", DeviceKind::kCpu, DTypeOf<T>(), WarningKernel<T>);
  });
  registry.AddPass([systems](Graph graph, const SessionOptions& options) -> absl::StatusOr<Graph> {
    if (!options.check_condition) return graph;
    return Rewrite(graph, [&](GraphBuilder& builder, const Node& node) {
      return AddConditionCheck(systems, builder, node);
    });
  });
}

}  // namespace cofactor
