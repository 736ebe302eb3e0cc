#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/matmul/cpu/small.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor::cpu {
namespace {

template <class Z>
void MultiplyComplex(const MatMulShape& s, const Z* a, const Z* b, Z* c) {
  using N = scalar::Number<Z>;
  for (Index i = 0; i < s.m; ++i) {
    for (Index j = 0; j < s.n; ++j) {
      reinterpret_cast<N*>(c)[i * s.n + j] =
          s.Element(reinterpret_cast<const N*>(a), reinterpret_cast<const N*>(b), i, j);
    }
  }
}

// A row-major product is the column-major product of its operands in the other order.
template <class T>
void MultiplyByBlas(const MatMulShape& s, const T* a, const T* b, T* c) {
  blas::Gemm(s.transpose_b ? 'T' : 'N', s.transpose_a ? 'T' : 'N', s.n, s.m, s.k, b, s.pitch_b(), a,
             s.pitch_a(), c, s.n);
}

template <class T>
absl::StatusOr<Kernel> MatMulKernel(const KernelRequest& request) {
  constexpr double kMinComplexBlasMultiplications = 128;
  COFACTOR_ASSIGN_OR_RETURN(const MatMulShape s, MatMulShapeOf(request));
  bool use_blas = false;
  MatrixProduct<T> product = MultiplyByBlas<T>;
  if constexpr (std::is_floating_point_v<T>) {
    use_blas = SuitsBlas(s, kSmallProductLimit);
    if (!use_blas) product = SmallProduct<T>();
  } else {
    use_blas = SuitsBlas(s, kMinComplexBlasMultiplications);
    if (!use_blas) product = MultiplyComplex<T>;
  }
  return Kernel{[=, threads = request.threads](const KernelArgs& args) {
    const auto multiply = [&](Index item, Index a_item, Index b_item) {
      product(s, args.in<T>(0) + a_item * s.m * s.k, args.in<T>(1) + b_item * s.k * s.n,
              args.out<T>(0) + item * s.m * s.n);
    };
    const auto multiply_run = [&](Index first, auto at, Index length) {
      for (Index i = 0; i < length; ++i)
        multiply(first + i, at[0] + i * s.batch.inner_stride(0),
                 at[1] + i * s.batch.inner_stride(1));
    };
    if (use_blas) {
      blas::ForEachItem(threads, s.batch.count, 200 + s.m * s.n * (1 + s.k / 16),
                        [&](Index item, int) { multiply_run(item, s.batch(item), 1); });
    } else {
      ParallelFor(
          threads, s.batch.count, 20 + s.m * s.n * (1 + s.k / 4),
          [&](Index begin, Index end, int) { ForEachRun(s.batch, begin, end, multiply_run); });
    }
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterMatMulKernels(Registry& registry) {
  BlasTypes::ForEach([&]<class T>() {
    for (const std::string_view op : kProductOps)
      registry.AddKernel(op, DeviceKind::kCpu, DTypeOf<T>(), MatMulKernel<T>);
  });
}

}  // namespace cofactor::cpu
