// The entry point of libcofactor_cuda.
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::cuda {
namespace {

void RegisterKernels() {
  Registry registry;
  RegisterElementwiseKernels(registry);
  RegisterFusion(registry);
  RegisterIndexKernels(registry);
  RegisterLinalgKernels(registry);
  RegisterMatMulKernels(registry);
  RegisterNnKernels(registry);
  RegisterReduceKernels(registry);
  RegisterShapeKernels(registry);
  RegisterSignalKernels(registry);
  registry.MarkBuiltIn();
  // An embedder may have added kernels for the GPU before this library was loaded.
  Registry::Default().AddBelow(std::move(registry));
}

}  // namespace
}  // namespace cofactor::cuda

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const cofactor::CudaPlugin cofactor_cuda_plugin = {cofactor::cuda::RegisterKernels,
                                                              cofactor::cuda::CudaProvider::Create};
