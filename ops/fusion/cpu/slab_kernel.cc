#include <mutex>

#include "cofactor/ops/fusion/cpu/slabs.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/session/executor.h"

namespace cofactor::fusion {
namespace {

struct SlabRunner {
  size_t bytes_per_worker() const {
    return AlignUp(plan.arena_bytes) + AlignUp(plan.host_workspace_bytes) +
           AlignUp((row_bytes.size() + plan.max_operands) * sizeof(void*));
  }

  // The rows [begin, end), of which there are at least those of one slab.
  absl::Status Run(const KernelArgs& args, int64_t begin, int64_t end, int worker) const {
    const size_t inputs = row_bytes.size() - plan.outputs.size();
    std::byte* const arena = args.workspace + worker * bytes_per_worker();
    std::byte* const host_workspace = arena + AlignUp(plan.arena_bytes);
    const std::span tensors(
        reinterpret_cast<void**>(host_workspace + AlignUp(plan.host_workspace_bytes)),
        row_bytes.size());
    const PlanMemory memory{.inputs = tensors.first(inputs),
                            .outputs = tensors.subspan(inputs),
                            .arena = arena,
                            .host_workspace = host_workspace,
                            .operands = tensors.data() + tensors.size(),
                            .failures = args.failures,
                            .record_for_each_step = false};
    for (int64_t row = begin; row < end; row += rows) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        void* const whole = i < inputs ? args.inputs[i] : args.outputs[i - inputs];
        tensors[i] = static_cast<std::byte*>(whole) + std::min(row, end - rows) * row_bytes[i];
      }
      COFACTOR_RETURN_IF_ERROR(RunSteps(plan, memory, args.stream));
    }
    return absl::OkStatus();
  }

  Plan plan;
  int64_t rows;
  std::vector<size_t> row_bytes;
};

}  // namespace

Kernel SlabKernel(Plan plan, Slabs slabs, std::vector<size_t> row_bytes, int threads) {
  constexpr int64_t kCyclesOfSlab = 100'000;
  const auto runner =
      std::make_shared<const SlabRunner>(std::move(plan), slabs.rows, std::move(row_bytes));
  const auto run = [=](const KernelArgs& args) {
    std::mutex mutex;
    absl::Status status;
    ParallelFor(threads, slabs.count(), kCyclesOfSlab, [&](Index begin, Index end, int worker) {
      // The slab that overlaps goes to the thread that has just done the one before.
      const absl::Status own = runner->Run(
          args, begin * slabs.rows, end == slabs.count() ? slabs.batch : end * slabs.rows, worker);
      const std::scoped_lock lock(mutex);
      status.Update(own);
    });
    return status;
  };
  return {.run = run,
          .workspace_bytes =
              runner->bytes_per_worker() * ThreadsWorthUsing(threads, slabs.count(), kCyclesOfSlab),
          .explain = NeedsUnfusedRun};
}

}  // namespace cofactor::fusion
