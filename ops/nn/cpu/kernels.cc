#include "cofactor/ops/nn/kernels.h"

#include "cofactor/ops/nn/cpu/convolution.h"
#include "cofactor/ops/nn/cpu/loops.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

template <class T>
Kernel SamplingKernel(const KernelRequest& request) {
  return {[p = SamplingProblemOf(request), threads = request.threads](const KernelArgs& args) {
    ParallelFor(threads, p.items * p.points, 4 + 4 * p.channels, [&](Index begin, Index end, int) {
      Sample(p, args.in<T>(0), args.in<T>(1), args.out<T>(0), begin, end);
    });
    return absl::OkStatus();
  }};
}

}  // namespace

void RegisterNnKernels(Registry& registry) {
  Types<float, double>::ForEach([&]<class T>() {
    const RowLoop loop = [](const RowProblem& problem, Stream&, int threads) {
      ParallelFor(threads, problem.rows, 50 + 3 * problem.length,
                  [&](Index begin, Index end, int) { NormalizeRows<T>(problem, begin, end); });
    };
    RegisterRowKernels(registry, DeviceKind::kCpu, DTypeOf<T>(), loop);
    for (const std::string_view op : kConvolutionOps)
      registry.AddKernel(op, DeviceKind::kCpu, DTypeOf<T>(), ConvolutionKernel<T>);

    registry.AddKernel("GridSample", DeviceKind::kCpu, DTypeOf<T>(), SamplingKernel<T>);
  });
}

}  // namespace cofactor::cpu
