#include "cofactor/ops/fusion/cpu/cpu_fusion.h"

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

bool PaysToInterpret(const fusion::RecordedRegion& region) {
  const std::vector<fusion::Instruction>& code = region.program.code;
  const int64_t calls = std::ranges::count(code, fusion::ScalarOp::kCall, &fusion::Instruction::op);
  const int64_t unfused = region.unfused_traffic;
  const int64_t fused = region.FusedTraffic();
  // Turning items into lanes costs more than a plain pass over memory, so a region must save
  // several passes. Flat nodes fill their vectors as they are, and slabs keep their values in the
  // cache, so only a long chain of cheap ones makes up for the lanes, the calls, and the decoding
  // for each tile. Those weights are fitted to chains of 3 to 30 nodes, with 1 to 128 numbers in an
  // item.
  const bool saves_passes = region.is_flat ? unfused >= 6 * fused + 8 * calls + 3 * region.nodes
                                           : 2 * unfused >= 5 * fused;
  if (!saves_passes && !region.is_tiny()) return false;
  // The interpreter's arithmetic is slower than that of a node's own kernel. With idle lanes all
  // that it saves is the start of each kernel: about 80 instructions, or four calls.
  if (region.items >= 8) return std::ssize(code) <= 4 * unfused;
  return std::ssize(code) + 20 * calls <= 40 * (1 + region.items) * region.nodes;
}

absl::StatusOr<Kernel> InterpretedKernel(int threads, const fusion::ItemProgram& scalars,
                                         int64_t items) {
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

fusion::CostModel InterpreterCosts() {
  return {.device = DeviceKind::kCpu,
          .items_are_threads = false,
          .max_instructions = 50'000,
          .max_item_cost = MaxInterpretedCost,
          .pays = PaysToInterpret};
}

Fuser FuserWith(const fusion::CostModel& costs) {
  return [costs](const Graph& graph, Provider& /*provider*/,
                 int threads) -> absl::StatusOr<FusedGraph> {
    COFACTOR_ASSIGN_OR_RETURN(fusion::Partition partition,
                              fusion::FuseRegions(FusedGraph::Unfused(graph), costs,
                                                  std::bind_front(InterpretedKernel, threads)));
    return fusion::JoinIntoSlabs(std::move(partition), fusion::MainBatch(graph).rows,
                                 std::bind_front(InterpretedKernel, 1), threads);
  };
}

void RegisterFusion(Registry& registry) {
  registry.SetFuser(DeviceKind::kCpu, FuserWith(InterpreterCosts()));
}

}  // namespace cofactor::cpu
