#include "cofactor/ops/reduce/kernel.h"

#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {

KernelFactory ReduceKernel(ReduceLoop loop, size_t workspace_bytes) {
  return [loop = std::move(loop),
          workspace_bytes](const KernelRequest& request) -> absl::StatusOr<Kernel> {
    const Shape& shape = request.inputs[0].shape;
    COFACTOR_ASSIGN_OR_RETURN(const auto axes,
                              ReducedAxes(request.node, request.ints(1), shape.size()));
    Shape kept_sizes = shape;
    Shape reduced_sizes(shape.size(), 1);
    for (const int axis : axes) std::swap(kept_sizes[axis], reduced_sizes[axis]);
    COFACTOR_ASSIGN_OR_RETURN(const auto kept, MakeStrided<1>(kept_sizes, {StridesOf(shape)}));
    COFACTOR_ASSIGN_OR_RETURN(const auto reduced,
                              MakeStrided<1>(reduced_sizes, {StridesOf(shape)}));
    const auto run = [=, threads = request.threads](const KernelArgs& args) {
      loop({kept, reduced, args.inputs[0], args.outputs[0]}, args, threads);
      return absl::OkStatus();
    };
    return Kernel{run, workspace_bytes};
  };
}

KernelFactory CumulativeKernel(CumulativeLoop loop) {
  return [loop = std::move(loop)](const KernelRequest& request) {
    const TensorSpec& x = request.inputs[0];
    const int axis = *NormalizeAxis(request.ints(1)[0], x.shape.size());
    const CumulativeProblem sizes{x.size() / x.shape[axis], x.shape[axis], StridesOf(x.shape)[axis],
                                  request.node.Flag("exclusive"), request.node.Flag("reverse")};
    const auto run = [=, threads = request.threads](const KernelArgs& args) {
      CumulativeProblem problem = sizes;
      problem.input = args.inputs[0];
      problem.output = args.outputs[0];
      loop(problem, args.stream, threads);
      return absl::OkStatus();
    };
    return Kernel{.run = run, .in_place = true};
  };
}

}  // namespace cofactor
