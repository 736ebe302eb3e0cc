#include "cofactor/ops/fusion/cpu/cpu_fusion.h"

#include "cofactor/ops/control/laid_out.h"
#include "cofactor/ops/fusion/cpu/slabs.h"
#include "cofactor/ops/fusion/cpu/tile.h"
#include "cofactor/ops/fusion/partition/partition.h"
#include "cofactor/ops/lanes/batch_range.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/kernel/cancellation.h"

namespace cofactor::cpu {
namespace {

int64_t CallsIn(const fusion::RecordedRegion& region) {
  return std::ranges::count(region.program.code, fusion::ScalarOp::kCall, &fusion::Instruction::op);
}

// Turning items into lanes costs more than a plain pass over memory, so a region must save several
// passes. Flat nodes fill their vectors as they are, and slabs keep their values in the cache, so
// only a long chain of cheap ones makes up for the lanes and the calls. Those weights are fitted to
// chains of 3 to 30 nodes, with 1 to 128 numbers in an item.
bool SavesPasses(const fusion::RecordedRegion& region) {
  const int64_t unfused = region.unfused_traffic;
  const int64_t fused = region.FusedTraffic();
  return region.is_tiny() ||
         (region.is_flat ? unfused >= 6 * fused + 8 * CallsIn(region) + 3 * region.nodes
                         : 2 * unfused >= 5 * fused);
}

// The interpreter's arithmetic is slower than that of a node's own kernel. With idle lanes all that
// it saves is the start of each kernel: about 80 instructions, or four calls.
bool PaysToInterpret(const fusion::RecordedRegion& region) {
  const int64_t instructions = std::ssize(region.program.code);
  return SavesPasses(region) && (region.items >= 8 ? instructions <= 4 * region.unfused_traffic
                                                   : instructions + 20 * CallsIn(region) <=
                                                         40 * (1 + region.items) * region.nodes);
}

// A node's own kernel has vectors even for one item, but takes as long to start as 300
// instructions.
bool PaysToMakeCode(const fusion::RecordedRegion& region) {
  const int64_t instructions = std::ssize(region.program.code);
  return SavesPasses(region) &&
         (region.items >= 4 ? instructions <= 8 * region.unfused_traffic
                            : instructions <= 300 * region.nodes + region.unfused_traffic / 2);
}

// Whether nine tenths of the time go to products with matrices that no region could hold, as in a
// transformer. Regions would then save less than it costs to look for them at each new length.
bool IsBoundByLargeProducts(const Graph& graph) {
  constexpr int64_t kLargeMatrix = 1 << 14;
  constexpr double kCyclesToStart = 100;
  double of_large = 0;  // in cycles, of 32 multiplications or 8 other elements each
  double of_rest = 0;
  for (const Node& node : graph.nodes) {
    if (node.op->aliases_input) continue;
    const NodeView view(graph, node);
    const auto ranks = node.op->batch_rule ? node.op->batch_rule(view) : std::nullopt;
    const MatrixWork work = ranks ? ranks->work : MatrixWork::kNone;
    if (node.op->control != nullptr || work > MatrixWork::kProduct) return false;
    const double results =
        node.outputs.empty() ? 0 : static_cast<double>(Product(view.output_shape()));
    double* total = &of_rest;
    double cycles = results / 8;
    if (work == MatrixWork::kProduct && view.rank(1) >= 2) {
      const Shape b = view.shape(1);
      cycles = results * static_cast<double>(std::min(b.end()[-2], view.shape(0).back())) / 32;
      if (b.end()[-2] * b.back() >= kLargeMatrix) total = &of_large;
    }
    *total += kCyclesToStart + cycles;
  }
  return of_large > 9 * of_rest;
}

struct RegionRunner {
  RegionRunner(RegionCode kind, const fusion::ItemProgram& program, int64_t items)
      : layout(LayoutFor(kind, program, items)), may_run_long(MayRunLong(program.code)) {
    if (kind == RegionCode::kMachineCode) {
      if (auto made = MachineCode(program, layout, items > layout.lanes)) {
        code = *std::move(made);
        return;
      }
      layout = LayoutFor(RegionCode::kInterpreted, program, items);
    }
    code = Interpreted(program, layout);
  }

  // Machine code takes the banks in turn, which only saves the calls that move a short program's
  // arguments.
  static fusion::TileLayout LayoutFor(RegionCode kind, const fusion::ItemProgram& program,
                                      int64_t items) {
    constexpr size_t kShortProgram = 400;
    const bool is_made = kind == RegionCode::kMachineCode;
    const bool is_short = program.code.size() <= kShortProgram &&
                          std::ranges::none_of(program.code, &fusion::Instruction::is_barrier);
    const bool many_banks =
        std::cmp_greater(items, kMaxVectorBytes / SizeOf(program.dtype)) && (!is_made || is_short);
    return {program, fusion::LaneCode::For(program.dtype, many_banks), is_made && items == 1};
  }

  void Run(const KernelArgs& args, Index begin, Index end, std::byte* workspace) const {
    fusion::Tile tile(layout, args, workspace);
    for (Index first = begin; first < end; first += layout.lanes) {
      tile.Load(first, static_cast<int>(std::min<Index>(layout.lanes, end - first)));
      if ((may_run_long && fusion::Tile::MustStop(&tile)) || !code.run(tile, first == begin))
        return args.failures.Report(0, 0);
      tile.Store();
    }
  }

  fusion::TileLayout layout;
  bool may_run_long;
  fusion::TileCode code;
};

// Regions of one plan that do the same share their code.
class RegionRunners {
 public:
  explicit RegionRunners(RegionCode code) : kind(code) {}

  std::shared_ptr<const RegionRunner> For(const fusion::ItemProgram& program, int64_t items) {
    auto& [known, runner] = latest_[{items, program.code.size()}];
    if (!runner || !DoTheSame(known, program)) {
      known = program;
      runner = std::make_shared<const RegionRunner>(kind, program, items);
    }
    return runner;
  }

  const RegionCode kind;

 private:
  // By the numbers of items and of instructions.
  std::map<std::pair<int64_t, size_t>,
           std::pair<fusion::ItemProgram, std::shared_ptr<const RegionRunner>>>
      latest_;
};

absl::StatusOr<Kernel> RegionKernel(RegionRunners* runners, int threads,
                                    const fusion::ItemProgram& program, int64_t items) {
  const auto runner = runners->For(program, items);
  const Index lanes = runner->layout.lanes;
  const Index tiles = (items + lanes - 1) / lanes;
  const auto cycles = static_cast<Index>(std::min(WorkOfItem(program.code), 0x1p40)) *
                      runner->layout.code.banks *
                      (runners->kind == RegionCode::kInterpreted ? 2 : 1);
  const size_t bytes =
      AlignUp(fusion::Tile::WorkspaceBytes(runner->layout, runner->code.scratch_bytes));
  const auto run = [=](const KernelArgs& args) {
    ParallelFor(
        threads, tiles, cycles,
        [&](Index begin, Index end, int worker) {
          runner->Run(args, begin * lanes, std::min(end * lanes, items),
                      args.workspace + worker * bytes);
        },
        [&] { CancellationScope::SoundAlarmIfStopped(args.failures.alarm); });
    return absl::OkStatus();
  };
  return Kernel{run, bytes * ThreadsWorthUsing(threads, tiles, cycles)};
}

}  // namespace

fusion::CostModel CostsOf(RegionCode code) {
  fusion::CostModel costs = {
      .device = DeviceKind::kCpu,
      .items_are_threads = false,
      .max_instructions = 50'000,
      // With few items most lanes are idle, so only the cost of calling a kernel is there to save.
      .max_item_cost = [](int64_t items, bool) -> int64_t { return items >= 8 ? 4096 : 512; },
      .pays = PaysToInterpret,
      .max_loop_instructions = 10'000};
  if (code == RegionCode::kInterpreted) return costs;
  // For a few large items, a node's own kernel is as fast, and takes no time to compile.
  costs.max_item_cost = [](int64_t items, bool drops_zeros) -> int64_t {
    return items > 32 || drops_zeros ? 4096 : 400;
  };
  costs.pays = PaysToMakeCode;
  costs.max_loop_instructions = 30'000;
  costs.cost_of_crossing = 1500;
  return costs;
}

Fuser FuserWith(RegionCode code, const fusion::CostModel& costs) {
  return [=](Graph graph, Provider& /*provider*/, int threads) -> absl::StatusOr<FusedGraph> {
    COFACTOR_ASSIGN_OR_RETURN(graph, WithLoopsLaidOut(std::move(graph)));
    RegionRunners runners(code);
    const int64_t rows = fusion::MainBatch(graph).rows;
    fusion::Partition partition = {FusedGraph::Unfused(std::move(graph))};
    if (!IsBoundByLargeProducts(partition.fused.graph)) {
      COFACTOR_ASSIGN_OR_RETURN(
          partition, fusion::FuseRegions(partition.fused, costs,
                                         std::bind_front(RegionKernel, &runners, threads)));
    }
    return fusion::JoinIntoSlabs(std::move(partition), rows,
                                 std::bind_front(RegionKernel, &runners, 1), threads);
  };
}

Fuser DefaultFuser() {
  return [](Graph graph, Provider& provider, int threads) {
    const RegionCode code =
        fusion::CanMakeMachineCode() ? RegionCode::kMachineCode : RegionCode::kInterpreted;
    return FuserWith(code, CostsOf(code))(std::move(graph), provider, threads);
  };
}

void RegisterFusion(Registry& registry) { registry.SetFuser(DeviceKind::kCpu, DefaultFuser()); }

}  // namespace cofactor::cpu
