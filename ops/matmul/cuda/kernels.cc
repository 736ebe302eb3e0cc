#include "cofactor/ops/matmul/cuda/launch.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {
namespace {

constexpr double kMinCublasMultiplications = 8192;

// One call for each stretch of the batch over which both operands move evenly. A row-major product
// is the column-major product of its operands in the other order.
template <class Element, class T = LibraryType<Element>>
absl::Status MultiplyByCublas(const MatMulShape& s, const KernelArgs& args) {
  COFACTOR_ASSIGN_OR_RETURN(cublasHandle_t handle, AsCuda(args.stream).Blas());
  const auto gemm = ForType<Element>(cublasSgemmStridedBatched_64, cublasDgemmStridedBatched_64,
                                     cublasCgemmStridedBatched_64, cublasZgemmStridedBatched_64);
  const T one = {1};
  const T zero = {};
  for (Index item = 0; item < s.batch.count; item += s.batch.inner_size()) {
    const auto at = s.batch(item);
    COFACTOR_RETURN_IF_ERROR(Check(
        gemm(handle, s.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
             s.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, s.n, s.m, s.k, &one,
             args.in<T>(1) + at[1] * s.k * s.n, s.pitch_b(), s.batch.inner_stride(1) * s.k * s.n,
             args.in<T>(0) + at[0] * s.m * s.k, s.pitch_a(), s.batch.inner_stride(0) * s.m * s.k,
             &zero, args.out<T>(0) + item * s.m * s.n, s.n, s.m * s.n, s.batch.inner_size())));
  }
  return absl::OkStatus();
}

template <class T>
absl::StatusOr<Kernel> MatMulKernel(const KernelRequest& request) {
  COFACTOR_ASSIGN_OR_RETURN(const MatMulShape shape, MatMulShapeOf(request));
  if (SuitsBlas(shape, kMinCublasMultiplications)) {
    return Kernel{[shape](const KernelArgs& args) { return MultiplyByCublas<T>(shape, args); }};
  }
  return Kernel{[shape](const KernelArgs& args) {
    LaunchSmallMatMul<T>(shape, args.inputs[0], args.inputs[1], args.outputs[0],
                         NativeStream(args.stream));
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterMatMulKernels(Registry& registry) {
  BlasTypes::ForEach([&]<class T>() {
    for (const std::string_view op : kProductOps)
      registry.AddKernel(op, DeviceKind::kCuda, DTypeOf<T>(), MatMulKernel<T>);
  });
}

}  // namespace cofactor::cuda
