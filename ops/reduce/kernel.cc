#include "cofactor/ops/reduce/kernel.h"

#include "cofactor/ops/reduce/pooling.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {

absl::StatusOr<ReduceProblem> ReduceProblemOf(const KernelRequest& request) {
  Shape kept_sizes = request.inputs[0].shape;
  Shape reduced_sizes(kept_sizes.size(), 1);
  Shape kept_strides = StridesOf(kept_sizes);
  Shape reduced_strides = kept_strides;
  if (request.node.op->name.ends_with("Pool")) {
    const Pooling how = Pooling::Of(request.node);
    kept_sizes = request.outputs[0].shape;
    for (size_t i = 0; i < how.window.size(); ++i) {
      reduced_sizes[2 + i] = how.window[i];
      kept_strides[2 + i] *= how.steps.strides[i];
      reduced_strides[2 + i] *= how.steps.dilations[i];
    }
  } else {
    COFACTOR_ASSIGN_OR_RETURN(const auto axes,
                              ReducedAxes(request.node, request.ints(1), kept_sizes.size()));
    for (const int axis : axes) std::swap(kept_sizes[axis], reduced_sizes[axis]);
  }
  COFACTOR_ASSIGN_OR_RETURN(const auto kept, MakeStrided<1>(kept_sizes, {kept_strides}));
  COFACTOR_ASSIGN_OR_RETURN(const auto reduced, MakeStrided<1>(reduced_sizes, {reduced_strides}));
  return ReduceProblem{kept, reduced};
}

CumulativeProblem CumulativeProblemOf(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int axis = *NormalizeAxis(request.ints(1)[0], x.shape.size());
  return {x.size() / x.shape[axis], x.shape[axis], StridesOf(x.shape)[axis],
          request.node.Flag("exclusive"), request.node.Flag("reverse")};
}

void AddReduceKernel(Registry& registry, std::string_view op, DeviceKind device, DType dtype,
                     const ReduceLoop& loop, size_t workspace_bytes) {
  const auto factory = [=](const KernelRequest& request) -> absl::StatusOr<Kernel> {
    COFACTOR_ASSIGN_OR_RETURN(const ReduceProblem walks, ReduceProblemOf(request));
    const auto run = [=, threads = request.threads](const KernelArgs& args) {
      loop({walks.kept, walks.reduced, args.inputs[0], args.outputs[0]}, args, threads);
      return absl::OkStatus();
    };
    return Kernel{run, workspace_bytes};
  };
  registry.AddKernel(op, device, dtype, factory);
  if (op == "ReduceMax") registry.AddKernel("MaxPool", device, dtype, factory);
  if (op == "ReduceSum") registry.AddKernel("SumPool", device, dtype, factory);
}

KernelFactory CumulativeKernel(CumulativeLoop loop) {
  return [loop = std::move(loop)](const KernelRequest& request) {
    const CumulativeProblem sizes = CumulativeProblemOf(request);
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
