#include "cofactor/ops/nn/kernels.h"

#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {
namespace {

template <class T, class Problem>
Kernel OneLaunch(void (*launch)(const Problem&, const T*, const T*, T*, cudaStream_t),
                 const Problem& problem) {
  return {[=](const KernelArgs& args) {
    launch(problem, args.in<T>(0), args.in<T>(1), args.out<T>(0), NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

template <class T>
absl::StatusOr<Kernel> ConvolutionKernel(const KernelRequest& request) {
  COFACTOR_ASSIGN_OR_RETURN(const ConvolutionProblem problem, ConvolutionProblemOf(request));
  return OneLaunch(LaunchConvolution<T>, problem);
}

template <class T>
Kernel SamplingKernel(const KernelRequest& request) {
  return OneLaunch(LaunchSampling<T>, SamplingProblemOf(request));
}

}  // namespace

void RegisterNnKernels(Registry& registry) {
  Types<float, double>::ForEach([&]<class T>() {
    const RowLoop loop = [](const RowProblem& problem, Stream& stream, int) {
      LaunchRows<T>(problem, NativeStream(stream));
    };
    RegisterRowKernels(registry, DeviceKind::kCuda, DTypeOf<T>(), loop);
    registry.AddKernel("DirectConv", DeviceKind::kCuda, DTypeOf<T>(), ConvolutionKernel<T>);
    registry.AddKernel("BilinearSample", DeviceKind::kCuda, DTypeOf<T>(), SamplingKernel<T>);
  });
}

}  // namespace cofactor::cuda
