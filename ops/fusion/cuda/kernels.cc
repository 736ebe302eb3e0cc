#include "cofactor/ops/fusion/cuda/compile.h"
#include "cofactor/ops/fusion/cuda/source.h"
#include "cofactor/ops/fusion/fuse.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::cuda {
namespace {

// One thread does all of an item's work, so that must be small unless there are many threads.
int64_t MaxThreadCost(int64_t items) { return items >= 2048 ? 4096 : 512; }

absl::StatusOr<Kernel> GeneratedKernel(const fusion::ScalarProgram& program, int64_t items,
                                       Provider& provider, int /*threads*/) {
  // Whoever drops the plan waits too, so that no compiler is still running when the process ends.
  const std::shared_ptr<fusion::FutureKernel> future(
      new fusion::FutureKernel(
          fusion::LoadFusedKernel(fusion::CudaSource(program), provider.device().index)),
      [](fusion::FutureKernel* kernel) {
        kernel->wait();
        delete kernel;
      });
  return Kernel{[=, inputs = program.inputs.size(),
                 outputs = program.outputs.size()](const KernelArgs& args) {
    COFACTOR_ASSIGN_OR_RETURN(cudaKernel_t kernel, future->get());
    absl::InlinedVector<const void*, 32> parameters = {&items, &args.failures};
    for (size_t i = 0; i < inputs; ++i)
      parameters.push_back(static_cast<const void*>(&args.inputs[i]));
    for (size_t i = 0; i < outputs; ++i)
      parameters.push_back(static_cast<const void*>(&args.outputs[i]));
    const auto blocks =
        static_cast<unsigned>((items + fusion::kItemsPerBlock - 1) / fusion::kItemsPerBlock);
    return Check(cudaLaunchKernel(kernel, blocks, fusion::kItemsPerBlock,
                                  const_cast<void**>(parameters.data()), 0,
                                  NativeStream(args.stream)));
  }};
}

}  // namespace

void RegisterFusion(Registry& registry) {
  // The time that NVRTC takes grows faster than the size of a kernel.
  registry.SetFuser(
      DeviceKind::kCuda,
      std::bind_front(fusion::Fuse, fusion::Backend{MaxThreadCost, 12'000, GeneratedKernel}));
}

}  // namespace cofactor::cuda
