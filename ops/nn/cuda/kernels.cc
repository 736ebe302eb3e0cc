#include "cofactor/ops/nn/kernels.h"

#include "cofactor/ops/nn/convolution.h"
#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"
#include "cofactor/runtime/kernel/make_strided.h"

namespace cofactor::cuda {
namespace {

Margins MarginsOf(const ConvolutionSizes& s) {
  if (std::ranges::max(s.how.pads) == 0) return {};
  Margins margins{.rank = static_cast<int>(s.rank()),
                  .window = static_cast<int>(Product(s.window))};
  for (int i = 0; i < margins.rank; ++i) {
    const auto own = [i](const auto& list) { return static_cast<int>(list[i]); };
    margins.axes[i] = {own(s.image), own(s.how.pads), own(s.window), own(s.how.steps.dilations),
                       own(s.positions)};
    margins.origin -= s.how.pads[i] * StridesOf(s.image)[i];
  }
  return margins;
}

template <class T>
absl::StatusOr<Kernel> ConvolutionKernel(const KernelRequest& request) {
  const ConvolutionSizes s(request.node, request.inputs[0].shape, request.inputs[1].shape,
                           request.outputs[0].shape);
  const Shape strides = StridesOf(s.image);
  Shape taps = {s.channels};
  Shape tap_strides = {Product(s.image)};
  for (size_t i = 0; i < s.rank(); ++i) {
    taps.push_back(s.window[i]);
    tap_strides.push_back(strides[i] * s.how.steps.dilations[i]);
  }
  ConvolutionProblem problem{.items = s.items,
                             .groups = s.how.groups,
                             .m = s.m,
                             .item_size = s.channels * Product(s.image),
                             .margins = MarginsOf(s),
                             .has_relu = s.has_relu};
  COFACTOR_ASSIGN_OR_RETURN(problem.taps, MakeStrided<1>(taps, {tap_strides}));
  COFACTOR_ASSIGN_OR_RETURN(problem.positions, MakeStrided<1>(s.positions, {strides}));
  return Kernel{[problem](const KernelArgs& args) {
    LaunchConvolution(problem, args.in<T>(0), args.in<T>(1), args.in<T>(2), args.out<T>(0),
                      NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

template <class T>
Kernel SamplingKernel(const KernelRequest& request) {
  return {[problem = SamplingProblemOf(request)](const KernelArgs& args) {
    LaunchSampling(problem, args.in<T>(0), args.in<T>(1), args.out<T>(0),
                   NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterNnKernels(Registry& registry) {
  Types<float, double>::ForEach([&]<class T>() {
    const RowLoop loop = [](const RowProblem& problem, Stream& stream, int) {
      LaunchRows<T>(problem, NativeStream(stream));
    };
    RegisterRowKernels(registry, DeviceKind::kCuda, DTypeOf<T>(), loop);
    for (const std::string_view op : kConvolutionOps)
      registry.AddKernel(op, DeviceKind::kCuda, DTypeOf<T>(), ConvolutionKernel<T>);
    registry.AddKernel("GridSample", DeviceKind::kCuda, DTypeOf<T>(), SamplingKernel<T>);
  });
}

}  // namespace cofactor::cuda
