#include "cofactor/ops/nn/kernels.h"

#include "cofactor/ops/nn/cuda/layer_kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {
namespace {

absl::StatusOr<Kernel> ConvolutionKernel(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  return LayerKernel(request.node, x.dtype, x.shape, request.inputs[1].shape, {});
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
    registry.AddKernel("DirectConv", DeviceKind::kCuda, DTypeOf<T>(), ConvolutionKernel);
    registry.AddKernel("BilinearSample", DeviceKind::kCuda, DTypeOf<T>(), SamplingKernel<T>);
  });
}

}  // namespace cofactor::cuda
