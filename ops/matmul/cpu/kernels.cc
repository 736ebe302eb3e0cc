#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/matmul/cpu/loops.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/blas.h"
#include "cofactor/runtime/cpu/strided_loop.h"

namespace cofactor::cpu {
namespace {

template <class T>
void MultiplyPlainly(const MatMulShape& s, const T* a, const T* b, T* c, Index count) {
  using N = scalar::Number<T>;
  for (N* element = reinterpret_cast<N*>(c); count > 0; --count) {
    for (Index i = 0; i < s.m; ++i) {
      for (Index j = 0; j < s.n; ++j)
        *element++ = s.Element(reinterpret_cast<const N*>(a), reinterpret_cast<const N*>(b), i, j);
    }
    a += s.batch.inner_stride(0) * s.m * s.k;
    b += s.batch.inner_stride(1) * s.k * s.n;
  }
}

// A row-major product is the column-major product of its operands in the other order.
template <class T>
Kernel BlasKernel(const MatMulShape& s, int threads) {
  return {[=](const KernelArgs& args) {
    blas::ForEachItem(threads, s.batch.count, 200 + s.m * s.n * (1 + s.k / 16),
                      [&](Index item, int) {
                        const auto at = s.batch(item);
                        blas::Gemm(s.transpose_b ? 'T' : 'N', s.transpose_a ? 'T' : 'N', s.n, s.m,
                                   s.k, args.in<T>(1) + at[1] * s.k * s.n, s.pitch_b(),
                                   args.in<T>(0) + at[0] * s.m * s.k, s.pitch_a(),
                                   args.out<T>(0) + item * s.m * s.n, s.n);
                      });
    return absl::OkStatus();
  }};
}

template <class T>
Kernel SmallKernel(const MatMulShape& s, MatrixProducts<T> multiply, int threads) {
  return {[=](const KernelArgs& args) {
    const auto multiply_run = [&](Index first, auto at, Index length) {
      multiply(s, args.in<T>(0) + at[0] * s.m * s.k, args.in<T>(1) + at[1] * s.k * s.n,
               args.out<T>(0) + first * s.m * s.n, length);
    };
    ParallelFor(
        threads, s.batch.count, 20 + s.m * s.n * (1 + s.k / 4),
        [&](Index begin, Index end, int) { ForEachRun(s.batch, begin, end, multiply_run); });
    return absl::OkStatus();
  }};
}

// BLAS is better at a single column, and once packing A pays.
bool SuitsPanels(const MatMulShape& s) { return s.n >= 4 && std::min({s.m, s.n, s.k}) < 512; }

template <class T>
Kernel PanelKernel(const MatMulShape& s, int threads) {
  const PanelProduct<T> product = PanelProduct<T>::Best();
  // With few rows the time goes into reading B, which is fastest along its rows.
  constexpr Index kWidestBlock = 384;
  const Index columns =
      s.m < kRowsInBlock
          ? std::min(kWidestBlock, ((s.n - 1) / threads / product.columns + 1) * product.columns)
          : product.columns;
  const Index across = (s.n + columns - 1) / columns;
  const Index blocks = across * ((s.m + kRowsInBlock - 1) / kRowsInBlock);
  const Index cycles = (std::min(s.m, kRowsInBlock) + 2) * s.k * (columns / product.columns) + 20;
  return {[=](const KernelArgs& args) {
    ParallelFor(threads, s.batch.count * blocks, cycles, [&](Index begin, Index end, int) {
      for (Index task = begin; task < end; ++task) {
        const Index item = task / blocks;
        const Index block = task % blocks;
        const auto at = s.batch(item);
        const Index left = block % across * columns;
        product.multiply_block(s, args.in<T>(0) + at[0] * s.m * s.k,
                               args.in<T>(1) + at[1] * s.k * s.n, args.out<T>(0) + item * s.m * s.n,
                               block / across * kRowsInBlock, left, std::min(left + columns, s.n));
      }
    });
    return absl::OkStatus();
  }};
}

template <class T>
absl::StatusOr<Kernel> MatMulKernel(const KernelRequest& request) {
  constexpr double kMinComplexBlasMultiplications = 128;
  COFACTOR_ASSIGN_OR_RETURN(const MatMulShape s, MatMulShapeOf(request));
  if constexpr (std::is_floating_point_v<T>) {
    const bool with_vector = s.m == 1 || s.n == 1;
    if (!SuitsBlas(s, with_vector ? kSmallProductWithVectorLimit : kSmallProductLimit))
      return SmallKernel(s, SmallProducts<T>(s), request.threads);
    return SuitsPanels(s) ? PanelKernel<T>(s, request.threads) : BlasKernel<T>(s, request.threads);
  } else if constexpr (!std::is_integral_v<T>) {
    if (SuitsBlas(s, kMinComplexBlasMultiplications)) return BlasKernel<T>(s, request.threads);
  }
  return SmallKernel(s, MultiplyPlainly<T>, request.threads);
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
