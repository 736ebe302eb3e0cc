#include "cofactor/ops/linalg/eigh_kernel.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/linalg/matrix_failure.h"

namespace cofactor {

absl::StatusOr<Kernel> EighKernel(EighDispatch dispatch, const KernelRequest& request) {
  // LAPACK counts its workspace of 2·n² elements in 32 bits.
  constexpr int64_t kMaxOrder = 32000;
  const Shape& a = request.inputs[0].shape;
  if (a.back() > kMaxOrder)
    return Unsupported("the order may be at most ", kMaxOrder, ", not ", a.back());
  const Shape batch = BatchOf(a);
  const EighProblem shape{Product(batch), static_cast<int>(a.back()), request.node.Flag("upper"),
                          request.node.check};
  if (shape.count == 0) return Kernel{[](const KernelArgs&) { return absl::OkStatus(); }};

  COFACTOR_ASSIGN_OR_RETURN(const EighSolver solver, dispatch(shape, request));
  const auto run = [=](const KernelArgs& args) {
    EighProblem problem = shape;
    problem.a = args.inputs[0];
    problem.values = args.outputs[0];
    problem.vectors = args.outputs[1];
    problem.info = args.out<int>(2);
    problem.failures = args.failures;
    return solver.run(problem, args);
  };
  const auto explain = [batch](const FailureRecord& failure) {
    return MatrixFailure(failure, batch, "has eigenvalues that did not converge");
  };
  return Kernel{.run = run,
                .workspace_bytes = solver.workspace_bytes,
                .host_workspace_bytes = solver.host_workspace_bytes,
                .explain = explain};
}

}  // namespace cofactor
