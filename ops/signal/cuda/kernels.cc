// The transforms are cuFFT's.
#include <cufftXt.h>

#include "cofactor/ops/register.h"
#include "cofactor/ops/signal/fourier.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::cuda {
namespace {

absl::Status CheckFft(cufftResult result) {
  if (result == CUFFT_SUCCESS) return absl::OkStatus();
  return {result == CUFFT_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted
                                       : absl::StatusCode::kInternal,
          absl::StrCat("cuFFT: status ", result)};
}

// A plan holds its stream and its workspace, so runs take turns to queue it.
struct FftPlan {
  explicit FftPlan(int index) : device_index(index) {}
  FftPlan(const FftPlan&) = delete;
  FftPlan& operator=(const FftPlan&) = delete;
  ~FftPlan() {
    const DeviceScope scope(device_index);
    if (handle != 0) cufftDestroy(handle);
  }

  int device_index;
  cufftHandle handle = 0;
  std::mutex mutex;
};

template <class T>
absl::StatusOr<Kernel> FourierKernel(const KernelRequest& request) {
  const FourierProblem p(request);
  constexpr cudaDataType kReal = ForType<T>(CUDA_R_32F, CUDA_R_64F);
  constexpr cudaDataType kComplex = ForType<T>(CUDA_C_32F, CUDA_C_64F);
  const auto plan = std::make_shared<FftPlan>(request.provider.device().index);
  const DeviceScope scope(plan->device_index);
  COFACTOR_RETURN_IF_ERROR(CheckFft(cufftCreate(&plan->handle)));
  COFACTOR_RETURN_IF_ERROR(CheckFft(cufftSetAutoAllocation(plan->handle, 0)));
  long long n = p.n;
  size_t library_bytes = 0;
  COFACTOR_RETURN_IF_ERROR(CheckFft(cufftXtMakePlanMany(
      plan->handle, 1, &n, nullptr, 1, 0, p.kind == FourierKind::kFromReal ? kReal : kComplex,
      nullptr, 1, 0, p.kind == FourierKind::kToReal ? kReal : kComplex, p.count, &library_bytes,
      kComplex)));

  // A transform to real numbers overwrites its input, so it gets a copy. It also needs the
  // frequencies 0 and n/2 to be real.
  const size_t copied_bytes = p.kind == FourierKind::kToReal ? request.inputs[0].bytes() : 0;
  const auto run = [=, reals = request.outputs[0].size()](const KernelArgs& args) {
    void* const input = copied_bytes > 0 ? args.workspace : args.inputs[0];
    COFACTOR_RETURN_IF_ERROR(args.stream.Copy(input, args.inputs[0], copied_bytes));
    for (const int64_t k : {int64_t{0}, p.n % 2 == 0 ? p.n / 2 : 0}) {
      if (copied_bytes == 0) break;
      COFACTOR_RETURN_IF_ERROR(Check(cudaMemset2DAsync(static_cast<T*>(input) + 2 * k + 1,
                                                       2 * sizeof(T) * p.input_length, 0, sizeof(T),
                                                       p.count, NativeStream(args.stream))));
    }
    {
      const std::scoped_lock lock(plan->mutex);
      COFACTOR_RETURN_IF_ERROR(CheckFft(cufftSetStream(plan->handle, NativeStream(args.stream))));
      COFACTOR_RETURN_IF_ERROR(
          CheckFft(cufftSetWorkArea(plan->handle, args.workspace + AlignUp(copied_bytes))));
      COFACTOR_RETURN_IF_ERROR(CheckFft(cufftXtExec(plan->handle, input, args.outputs[0],
                                                    p.inverse ? CUFFT_INVERSE : CUFFT_FORWARD)));
    }
    if (!p.inverse) return absl::OkStatus();
    COFACTOR_ASSIGN_OR_RETURN(cublasHandle_t blas, AsCuda(args.stream).Blas());
    const T scale = T{1} / p.n;
    return Check(
        ForType<T>(cublasSscal_64, cublasDscal_64)(blas, reals, &scale, args.out<T>(0), 1));
  };
  // An empty work area could have the address of an operand, which cuFFT does not allow.
  return Kernel{run, AlignUp(copied_bytes) + std::max<size_t>(library_bytes, 1)};
}

}  // namespace

void RegisterSignalKernels(Registry& registry) {
  registry.AddKernel("DFT", DeviceKind::kCuda, kFloat32, FourierKernel<float>);
  registry.AddKernel("DFT", DeviceKind::kCuda, kFloat64, FourierKernel<double>);
}

}  // namespace cofactor::cuda
