#include "cofactor/ops/nn/kernels.h"

#include "cofactor/ops/nn/cpu/rows.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {

void RegisterNnKernels(Registry& registry) {
  Types<float, double>::ForEach([&]<class T>() {
    const RowLoop loop = [](const RowProblem& problem, Stream&, int threads) {
      ParallelFor(threads, problem.rows, 50 + 3 * problem.length,
                  [&](Index begin, Index end, int) { NormalizeRows<T>(problem, begin, end); });
    };
    RegisterRowKernels(registry, DeviceKind::kCpu, DTypeOf<T>(), loop);
  });
}

}  // namespace cofactor::cpu
