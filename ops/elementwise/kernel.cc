#include "cofactor/ops/elementwise/kernel.h"

#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor {

KernelFactory ElementwiseKernel(ElementwiseLoop loop) {
  return [loop = std::move(loop)](const KernelRequest& request) -> absl::StatusOr<Kernel> {
    std::array<Shape, ElementwiseProblem::kMaxInputs> shapes;
    std::ranges::transform(request.inputs, shapes.begin(), &TensorSpec::shape);
    COFACTOR_ASSIGN_OR_RETURN(const auto walk, MakeBroadcast<ElementwiseProblem::kMaxInputs>(
                                                   request.outputs[0].shape, shapes));
    const auto run = [=, arity = request.inputs.size(),
                      threads = request.threads](const KernelArgs& args) {
      ElementwiseProblem problem{.walk = walk, .output = args.outputs[0]};
      std::copy_n(args.inputs, arity, problem.inputs);
      loop(problem, args.stream, threads);
      return absl::OkStatus();
    };
    return Kernel{.run = run, .in_place = true};
  };
}

}  // namespace cofactor
