#include <mutex>

#include "cofactor/ops/fusion/cpu/slabs.h"
#include "cofactor/ops/fusion/cpu/tile_program.h"
#include "cofactor/ops/fusion/partition/partition.h"
#include "cofactor/ops/lanes/batch_range.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/thread_pool.h"

namespace cofactor::cpu {
namespace {

// With few items most lanes are idle, so only the cost of calling a kernel is there to save.
int64_t MaxInterpretedCost(int64_t items) { return items >= 8 ? 4096 : 512; }

absl::StatusOr<Kernel> InterpretedKernel(const fusion::ItemProgram& scalars, int64_t items,
                                         Provider& /*provider*/, int threads) {
  COFACTOR_ASSIGN_OR_RETURN(fusion::TileProgram encoded, fusion::Encode(scalars));
  const auto program = std::make_shared<const fusion::TileProgram>(std::move(encoded));
  const auto lanes = static_cast<Index>(kMaxVectorBytes / SizeOf(scalars.dtype));
  const int banks = items > lanes ? fusion::kMaxBanks : 1;
  const Index tile = banks * lanes;
  const Index tiles = (items + tile - 1) / tile;
  const Index cycles = 2 * banks * std::ssize(scalars.code);
  const size_t bytes = AlignUp(fusion::TileWorkspaceBytes(*program));
  const auto run = [=,
                    range = fusion::TileInterpreter(scalars.dtype, banks)](const KernelArgs& args) {
    std::mutex mutex;
    absl::Status status;
    ParallelFor(threads, tiles, cycles, [&](Index begin, Index end, int worker) {
      const absl::Status own = range(*program, args, begin * tile, std::min(end * tile, items),
                                     args.workspace + worker * bytes);
      if (own.ok()) return;
      const std::scoped_lock lock(mutex);
      status.Update(own);
    });
    return status;
  };
  return Kernel{run, bytes * ThreadsWorthUsing(threads, tiles, cycles)};
}

}  // namespace

void RegisterFusion(Registry& registry) {
  registry.SetFuser(DeviceKind::kCpu,
                    std::bind_front(fusion::Fuse, fusion::Backend{{MaxInterpretedCost, false},
                                                                  50'000,
                                                                  InterpretedKernel,
                                                                  /*start=*/nullptr,
                                                                  fusion::JoinIntoSlabs}));
}

}  // namespace cofactor::cpu
