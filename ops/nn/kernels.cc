#include "cofactor/ops/nn/kernels.h"

#include "cofactor/ops/nn/sampling.h"

namespace cofactor {
namespace {

Kernel RowKernel(const KernelRequest& request, RowFunction function, RowLoop loop) {
  const std::span<const int64_t> shape = request.inputs[0].shape;
  const int axis = *NormalizeAxis(request.node.Int("axis"), shape.size());
  const bool scales = function == RowFunction::kLayerNormalization;
  const RowProblem sizes{function, Product(shape.first(axis)), Product(shape.subspan(axis)),
                         scales ? request.node.Get<double>("epsilon") : 0};
  const auto run = [=, threads = request.threads](const KernelArgs& args) {
    RowProblem problem = sizes;
    problem.input = args.inputs[0];
    problem.scale = scales ? args.inputs[1] : nullptr;
    problem.bias = scales ? args.inputs[2] : nullptr;
    problem.output = args.outputs[0];
    loop(problem, args.stream, threads);
    return absl::OkStatus();
  };
  return {.run = run, .in_place = true};
}

}  // namespace

void RegisterRowKernels(Registry& registry, DeviceKind device, DType dtype, RowLoop loop) {
  const auto add = [&](std::string_view op, RowFunction function) {
    registry.AddKernel(op, device, dtype,
                       [=](const KernelRequest& r) { return RowKernel(r, function, loop); });
  };
  add("Softmax", RowFunction::kSoftmax);
  add("LogSoftmax", RowFunction::kLogSoftmax);
  add("LayerNormalization", RowFunction::kLayerNormalization);
}

SamplingProblem SamplingProblemOf(const KernelRequest& request) {
  const Shape& x = request.inputs[0].shape;
  return {.items = x[0],
          .channels = x[1],
          .points = request.inputs[1].shape[1] * request.inputs[1].shape[2],
          .height = static_cast<int>(x[2]),
          .width = static_cast<int>(x[3]),
          .align_corners = request.node.Flag("align_corners"),
          .zeros = Sampling::Of(request.node).padding_mode == "zeros"};
}

}  // namespace cofactor
