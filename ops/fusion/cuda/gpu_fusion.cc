#include "cofactor/ops/fusion/cuda/gpu_fusion.h"

#include "cofactor/ops/control/laid_out.h"
#include "cofactor/ops/fusion/cuda/compile.h"
#include "cofactor/ops/fusion/cuda/source.h"
#include "cofactor/ops/fusion/partition/partition.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::fusion {
namespace {

// One thread does all of an item's work, so that must be small unless there are many threads.
int64_t MaxThreadCost(int64_t items, bool /*drops_zeros*/) { return items >= 2048 ? 4096 : 512; }

// A region must save several passes over memory. A thread reads up to four numbers as fast as a
// plain kernel does.
bool PaysToCompile(const RecordedRegion& region) {
  return 2 * region.unfused_traffic >= 5 * region.FusedTraffic(4) || region.is_tiny();
}

constexpr CostModel kCosts = {.device = DeviceKind::kCuda,
                              .items_are_threads = true,
                              .max_instructions = 200'000,
                              .max_item_cost = MaxThreadCost,
                              .pays = PaysToCompile,
                              .max_loop_instructions = 16000};

// One segment of a region.
class Launch {
 public:
  Launch(const ItemProgram& program, SegmentSource source, const Gpu& gpu)
      : kernel_(gpu.load(source.text)),
        outputs_(std::move(source.outputs)),
        sizes_(std::move(source.sizes)),
        threads_(source.threads_per_block),
        shared_bytes_(source.shared_bytes) {
    for (const int argument : source.inputs) {
      std::vector<uint64_t>& terms = inputs_[argument];
      if (program.inputs[argument].map.is_dense()) continue;
      for (const auto& [divisor, factor] : program.inputs[argument].map.terms)
        terms.insert(terms.end(),
                     {INT64_MAX / divisor + uint64_t{1}, static_cast<uint64_t>(factor)});
    }
  }

  absl::Status Enqueue(Index begin, Index end, const KernelArgs& args) const {
    FusedKernel::Parameters parameters = {&begin, &end, &args.failures,
                                          static_cast<const void*>(&args.workspace)};
    for (const auto& [argument, terms] : inputs_) {
      parameters.push_back(static_cast<const void*>(&args.inputs[argument]));
      for (const uint64_t& number : terms) parameters.push_back(&number);
    }
    for (const int argument : outputs_)
      parameters.push_back(static_cast<const void*>(&args.outputs[argument]));
    for (const Index& size : sizes_) parameters.push_back(&size);
    return kernel_->Launch((end - begin + threads_ - 1) / threads_, threads_, shared_bytes_,
                           parameters, args.stream);
  }

 private:
  std::shared_ptr<const FusedKernel> kernel_;
  std::map<int, std::vector<uint64_t>> inputs_;  // each argument, and the parameters of its map
  std::vector<int> outputs_;
  std::vector<Index> sizes_;
  int threads_;
  size_t shared_bytes_;
};

absl::StatusOr<Kernel> GeneratedKernel(const Gpu& gpu, const ItemProgram& program, int64_t items) {
  const Segments segments = CutIntoSegments(program);
  const auto launches = std::make_shared<std::vector<Launch>>();
  for (size_t i = 0; i < segments.steps.size(); ++i)
    launches->emplace_back(program, CudaSource(program, segments, i, gpu.max_shared_bytes), gpu);
  // The items go in rounds, so that the workspace does not grow with the batch.
  constexpr size_t kMaxWorkspaceBytes = 1 << 30;
  const size_t bytes_per_warp = 32 * SizeOf(program.dtype) * segments.slots;
  const Index warps = std::min<Index>((items + 31) / 32, kMaxWorkspaceBytes / (bytes_per_warp + 1));
  const auto run = [=](const KernelArgs& args) {
    for (Index begin = 0; begin < items; begin += 32 * warps) {
      for (const Launch& launch : *launches)
        COFACTOR_RETURN_IF_ERROR(launch.Enqueue(begin, std::min(items, begin + 32 * warps), args));
    }
    return absl::OkStatus();
  };
  return Kernel{run, warps * bytes_per_warp};
}

}  // namespace

absl::StatusOr<FusedGraph> FuseForGpu(const Graph& given, const Gpu& gpu) {
  COFACTOR_ASSIGN_OR_RETURN(const Graph graph, WithLoopsLaidOut(given));
  COFACTOR_ASSIGN_OR_RETURN(const FusedGraph joined, JoinIntoBlocks(graph, kCosts, gpu));
  COFACTOR_ASSIGN_OR_RETURN(Partition partition,
                            FuseRegions(joined, kCosts, std::bind_front(GeneratedKernel, gpu)));
  return std::move(partition.fused);
}

}  // namespace cofactor::fusion

void cofactor::cuda::RegisterFusion(Registry& registry) {
  registry.SetFuser(DeviceKind::kCuda, [](const Graph& graph, Provider& provider, int /*threads*/) {
    const auto load = [&](const std::string& source) {
      return std::make_shared<const fusion::FusedKernel>(source, provider.device().index);
    };
    return fusion::FuseForGpu(graph, {AsCuda(provider).max_shared_bytes(), load});
  });
}
