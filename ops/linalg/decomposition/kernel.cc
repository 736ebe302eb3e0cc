#include "cofactor/ops/linalg/decomposition/kernel.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/linalg/solver.h"

namespace cofactor {
namespace {

// Which output of an operator each part of the problem is; kNone if it has no such part.
struct DecompositionOp {
  static constexpr int kNone = -1;

  std::string_view name;
  Decomposition task;
  int left;
  int values;
  int right;
  int info;
};

constexpr auto kDecompositionOps = std::to_array<DecompositionOp>(
    {{"Qr", Decomposition::kQr, 0, DecompositionOp::kNone, 1, DecompositionOp::kNone},
     {"Eigh", Decomposition::kEigh, 1, 0, DecompositionOp::kNone, 2},
     {"Svd", Decomposition::kSvd, 0, 1, 2, 3},
     {"Eig", Decomposition::kEig, 1, 0, DecompositionOp::kNone, 2}});

absl::StatusOr<DecompositionShape> ShapeFor(const DecompositionOp& op,
                                            const KernelRequest& request) {
  // LAPACK counts a workspace of 6·n² elements in 32 bits.
  constexpr int64_t kMaxSteps = 1 << 14;
  constexpr int64_t kMaxLength = 1 << 30;
  const Shape& a = request.inputs[0].shape;
  const int64_t m = a[a.size() - 2];
  const int64_t n = a.back();
  if (std::min(m, n) > kMaxSteps || std::max(m, n) > kMaxLength) {
    return Unsupported("a matrix may have an order of at most ", kMaxSteps, ", and at most ",
                       kMaxLength, " rows or columns");
  }
  const Node& node = request.node;
  DecompositionShape shape{op.task, static_cast<int>(m), static_cast<int>(n)};
  shape.with_vectors = request.outputs[op.left].present() ||
                       (op.task == Decomposition::kSvd && request.outputs[op.right].present());
  if (op.task == Decomposition::kEigh) shape.upper = node.Flag("upper");
  if (op.task == Decomposition::kQr) shape.complete = node.Flag("complete");
  if (op.task == Decomposition::kSvd) {
    // Only the vectors on the long side can have extra ones.
    shape.complete =
        node.Flag("full_matrices") && request.outputs[m < n ? op.right : op.left].present();
  }
  return shape;
}

absl::StatusOr<Kernel> DecompositionKernel(const DecompositionOp& op,
                                           Dispatch<DecompositionProblem> dispatch,
                                           const KernelRequest& request) {
  const Shape batch = BatchOf(request.inputs[0].shape);
  COFACTOR_ASSIGN_OR_RETURN(const DecompositionShape shape, ShapeFor(op, request));
  const DecompositionProblem unbound{shape, Product(batch), request.node.check};
  if (unbound.count == 0) return Kernel{[](const KernelArgs&) { return absl::OkStatus(); }};

  COFACTOR_ASSIGN_OR_RETURN(const DecompositionSolver solver, dispatch(unbound, request));
  const auto run = [=](const KernelArgs& args) {
    const auto output = [&](int i) {
      return i == DecompositionOp::kNone ? nullptr : args.outputs[i];
    };
    DecompositionProblem problem = unbound;
    problem.a = args.inputs[0];
    problem.left = output(op.left);
    problem.values = output(op.values);
    problem.right = output(op.right);
    problem.info = static_cast<int*>(output(op.info));
    problem.failures = args.failures;
    return solver.run(problem, args);
  };
  const auto explain = [batch, task = op.task](const FailureRecord& failure) {
    return MatrixFailure(failure, batch,
                         absl::StrCat("has ", task == Decomposition::kSvd ? "singular " : "eigen",
                                      "values that did not converge"));
  };
  return Kernel{.run = run,
                .workspace_bytes = solver.workspace_bytes,
                .host_workspace_bytes = solver.host_workspace_bytes,
                .explain = explain,
                .checks = unbound.check};
}

}  // namespace

void RegisterDecompositionKernels(Registry& registry, DeviceKind device, DType dtype,
                                  Dispatch<DecompositionProblem> dispatch) {
  for (const DecompositionOp& op : kDecompositionOps)
    registry.AddKernel(op.name, device, dtype, std::bind_front(DecompositionKernel, op, dispatch));
}

absl::StatusOr<DecompositionShape> DecompositionShapeOf(const KernelRequest& request) {
  return ShapeFor(
      *std::ranges::find(kDecompositionOps, request.node.op->name, &DecompositionOp::name),
      request);
}

}  // namespace cofactor
