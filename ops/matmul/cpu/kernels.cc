#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/matmul/cpu/panels.h"
#include "cofactor/ops/matmul/cpu/small.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor::cpu {
namespace {

template <class T>
void MultiplyPlainly(const MatMulShape& s, const T* a, const T* b, T* c) {
  using N = scalar::Number<T>;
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

// BLAS is better at a single column, and once packing A pays.
bool SuitsPanels(const MatMulShape& s) {
  return SuitsBlas(s, kSmallProductLimit) && s.n >= 4 && std::min({s.m, s.n, s.k}) < 512;
}

template <class T>
Kernel PanelKernel(const MatMulShape& s, int threads) {
  const PanelProduct<T> product = PanelProduct<T>::Best();
  const Index across = (s.n + product.columns - 1) / product.columns;
  const Index blocks = across * ((s.m + kRowsInBlock - 1) / kRowsInBlock);
  const Index cycles = (std::min(s.m, kRowsInBlock) + 2) * s.k + 20;
  return {[=](const KernelArgs& args) {
    ParallelFor(threads, s.batch.count * blocks, cycles, [&](Index begin, Index end, int) {
      for (Index task = begin; task < end; ++task) {
        const Index item = task / blocks;
        const Index block = task % blocks;
        const auto at = s.batch(item);
        product.multiply_block(s, args.in<T>(0) + at[0] * s.m * s.k,
                               args.in<T>(1) + at[1] * s.k * s.n, args.out<T>(0) + item * s.m * s.n,
                               block / across * kRowsInBlock, block % across * product.columns);
      }
    });
    return absl::OkStatus();
  }};
}

template <class T>
absl::StatusOr<Kernel> MatMulKernel(const KernelRequest& request) {
  constexpr double kMinComplexBlasMultiplications = 128;
  COFACTOR_ASSIGN_OR_RETURN(const MatMulShape s, MatMulShapeOf(request));
  constexpr bool kIsReal = std::is_floating_point_v<T>;
  if constexpr (kIsReal) {
    if (SuitsPanels(s)) return PanelKernel<T>(s, request.threads);
  }
  const bool use_blas = !std::is_integral_v<T> &&
                        SuitsBlas(s, kIsReal ? kSmallProductLimit : kMinComplexBlasMultiplications);
  MatrixProduct<T> product = MultiplyPlainly<T>;
  if constexpr (kIsReal) product = SmallProduct<T>();
  if constexpr (!std::is_integral_v<T>) product = use_blas ? MultiplyByBlas<T> : product;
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
  for (const std::string_view op : kProductOps) {
    BlasTypes::ForEach([&]<class T>() {
      registry.AddKernel(op, DeviceKind::kCpu, DTypeOf<T>(), MatMulKernel<T>);
    });
    // Unsigned arithmetic wraps around, and gives the same bits.
    registry.AddKernel(op, DeviceKind::kCpu, kInt32 | kUint32, MatMulKernel<uint32_t>);
    registry.AddKernel(op, DeviceKind::kCpu, kInt64 | kUint64, MatMulKernel<uint64_t>);
  }
}

}  // namespace cofactor::cpu
