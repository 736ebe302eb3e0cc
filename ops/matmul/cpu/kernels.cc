#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

constexpr double kMinBlasMultiplications = 128;

template <class T>
void MultiplySmall(const MatMulShape& s, const T* left, const T* right, T* product) {
  using N = scalar::Number<T>;
  const N* const a = reinterpret_cast<const N*>(left);
  const N* const b = reinterpret_cast<const N*>(right);
  N* const c = reinterpret_cast<N*>(product);
  for (Index i = 0; i < s.m; ++i) {
    for (Index j = 0; j < s.n; ++j) {
      N sum = {};
      for (Index l = 0; l < s.k; ++l) sum = scalar::MulAdd(a[i * s.k + l], b[l * s.n + j], sum);
      c[i * s.n + j] = sum;
    }
  }
}

// A row-major product is the column-major product of its operands in the other order.
template <class T>
void MultiplyByBlas(const MatMulShape& s, const T* a, const T* b, T* c) {
  const auto n = static_cast<int>(s.n);
  const auto k = static_cast<int>(s.k);
  blas::Gemm('N', 'N', n, static_cast<int>(s.m), k, b, n, a, k, c, n);
}

template <class T>
absl::StatusOr<Kernel> MatMulKernel(const KernelRequest& request) {
  COFACTOR_ASSIGN_OR_RETURN(const MatMulShape s, MatMulShapeOf(request));
  const bool use_blas = SuitsBlas(s, kMinBlasMultiplications);
  return Kernel{[=, threads = request.threads](const KernelArgs& args) {
    const auto multiply = [&](Index item, int /*worker*/) {
      const auto at = s.batch(item);
      (use_blas ? MultiplyByBlas<T> : MultiplySmall<T>)(s, args.in<T>(0) + at[0] * s.m * s.k,
                                                        args.in<T>(1) + at[1] * s.k * s.n,
                                                        args.out<T>(0) + item * s.m * s.n);
    };
    if (use_blas) {
      blas::ForEachItem(threads, s.batch.count, 200 + s.m * s.n * (1 + s.k / 16), multiply);
    } else {
      ParallelFor(threads, s.batch.count, s.m * s.n * (1 + s.k),
                  [&](Index begin, Index end, int worker) {
                    for (Index item = begin; item < end; ++item) multiply(item, worker);
                  });
    }
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterMatMulKernels(Registry& registry) {
  BlasTypes::ForEach([&]<class T>() {
    registry.AddKernel("MatMul", DeviceKind::kCpu, DTypeOf<T>(), MatMulKernel<T>);
  });
}

}  // namespace cofactor::cpu
