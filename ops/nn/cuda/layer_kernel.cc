#include "cofactor/ops/nn/cuda/layer_kernel.h"

#include "cofactor/ops/nn/kernels.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {
namespace {

Margins MarginsOf(const Node& convolution, const Shape& x, const Shape& zeros_before) {
  Margins margins{.rank = static_cast<int>(zeros_before.size())};
  for (int i = 0; i < margins.rank; ++i) {
    const auto own = [&](const char* list) {
      return static_cast<int>(convolution.Get<Ints>(list)[i]);
    };
    margins.axes[i] = {static_cast<int>(x[2 + i]), static_cast<int>(zeros_before[i]), own("window"),
                       own("dilations"), own("positions")};
    margins.window *= own("window");
    margins.origin -= zeros_before[i] * StridesOf(x)[2 + i];
  }
  return margins;
}

template <class T>
Kernel KernelOf(const LayerProblem& problem, bool has_bias) {
  return {[=](const KernelArgs& args) {
    LaunchLayer(problem, args.in<T>(0), args.in<T>(1), has_bias ? args.in<T>(2) : nullptr,
                args.out<T>(0), NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

}  // namespace

absl::StatusOr<Kernel> LayerKernel(const Node& convolution, DType dtype, const Shape& x,
                                   const Shape& w, const LayerForm& form) {
  COFACTOR_ASSIGN_OR_RETURN(const ConvolutionProblem sizes,
                            ConvolutionProblemOf(convolution, x, w));
  const LayerProblem problem{sizes, MarginsOf(convolution, x, form.zeros_before), form.has_relu};
  return (dtype == kFloat32 ? KernelOf<float> : KernelOf<double>)(problem, form.has_bias);
}

}  // namespace cofactor::cuda
