#include "cofactor/ops/fusion/cpu/slab_kernel.h"

#include <mutex>

#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/kernel/cancellation.h"
#include "cofactor/runtime/kernel/fused_graph.h"

namespace cofactor::fusion {
namespace {

struct SlabPlan {
  absl::Status Run(const KernelArgs& args, int64_t first_row, std::byte* arena) const {
    const auto address = [&](const Location& at) -> void* {
      const auto cut = [&](void* whole, size_t operand) {
        return static_cast<std::byte*>(whole) + first_row * row_bytes[operand];
      };
      using enum Location::Space;
      switch (at.space) {
        case kInput: return cut(args.inputs[at.index], at.index);
        case kOutput:
          return cut(args.outputs[at.index], row_bytes.size() - plan.outputs.size() + at.index);
        case kArena: return arena + at.index;
        default: return nullptr;
      }
    };
    absl::InlinedVector<void*, 32> operands;
    for (const Step& step : plan.steps) {
      operands.resize(step.operands.size());
      std::ranges::transform(step.operands, operands.begin(), address);
      const absl::Status status =
          step.kernel.run({operands.data(), operands.data() + step.num_inputs,
                           arena + step.workspace_offset, nullptr, args.stream, args.failures});
      if (!status.ok()) return Annotate(status, step.label);
    }
    return CancellationScope::Check();
  }

  Plan plan;
  std::vector<size_t> row_bytes;
};

}  // namespace

Kernel SlabKernel(Plan plan, Slabs slabs, std::vector<size_t> row_bytes, int threads) {
  constexpr int64_t kCyclesOfSlab = 100'000;
  const size_t bytes = AlignUp(plan.arena_bytes);
  const auto one = std::make_shared<const SlabPlan>(std::move(plan), std::move(row_bytes));
  const auto run = [=](const KernelArgs& args) {
    std::mutex mutex;
    absl::Status status;
    const auto goes_on = [&](const absl::Status& own) {
      const std::scoped_lock lock(mutex);
      status.Update(own);
      return status.ok();
    };
    ParallelFor(threads, slabs.count(), kCyclesOfSlab, [&](Index begin, Index end, int worker) {
      // The slab that overlaps goes to the thread that has just done the other.
      const Index last_row = end == slabs.count() ? slabs.batch : end * slabs.rows;
      absl::Status own;
      for (Index row = begin * slabs.rows; goes_on(own) && row < last_row; row += slabs.rows)
        own = one->Run(args, std::min(row, last_row - slabs.rows), args.workspace + worker * bytes);
    });
    return status;
  };
  return {.run = run,
          .workspace_bytes = bytes * ThreadsWorthUsing(threads, slabs.count(), kCyclesOfSlab),
          .explain = [](const FailureRecord&) { return NeedsUnfusedRun(); }};
}

}  // namespace cofactor::fusion
