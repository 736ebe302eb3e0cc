#include <list>

#include "cofactor/ops/fusion/cuda/blocks.h"
#include "cofactor/ops/fusion/cuda/compile.h"
#include "cofactor/ops/fusion/cuda/layers.h"
#include "cofactor/ops/fusion/cuda/source.h"
#include "cofactor/ops/fusion/partition/partition.h"
#include "cofactor/ops/register.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::cuda {
namespace {

// One thread does all of an item's work, so that must be small unless there are many threads.
int64_t MaxThreadCost(int64_t items) { return items >= 2048 ? 4096 : 512; }

// One segment of a region.
class Launch {
 public:
  Launch(const fusion::ItemProgram& program, fusion::SegmentSource source, int device_index)
      : kernel_(source.text, device_index),
        outputs_(std::move(source.outputs)),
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
    fusion::FusedKernel::Parameters parameters = {&begin, &end, &args.failures,
                                                  static_cast<const void*>(&args.workspace)};
    for (const auto& [argument, terms] : inputs_) {
      parameters.push_back(static_cast<const void*>(&args.inputs[argument]));
      for (const uint64_t& number : terms) parameters.push_back(&number);
    }
    for (const int argument : outputs_)
      parameters.push_back(static_cast<const void*>(&args.outputs[argument]));
    return kernel_.Launch((end - begin + threads_ - 1) / threads_, threads_, shared_bytes_,
                          parameters, args.stream);
  }

 private:
  fusion::FusedKernel kernel_;
  std::map<int, std::vector<uint64_t>> inputs_;  // each argument, and the parameters of its map
  std::vector<int> outputs_;
  int threads_;
  size_t shared_bytes_;
};

absl::StatusOr<Kernel> GeneratedKernel(const fusion::ItemProgram& program, int64_t items,
                                       Provider& provider, int /*threads*/) {
  const fusion::Segments segments = fusion::CutIntoSegments(program);
  const auto launches = std::make_shared<std::list<Launch>>();
  for (size_t i = 0; i < segments.steps.size(); ++i)
    launches->emplace_back(
        program, fusion::CudaSource(program, segments, i, AsCuda(provider).max_shared_bytes()),
        provider.device().index);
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

absl::StatusOr<FusedGraph> JoinIntoBlocksAndLayers(const Graph& graph,
                                                   const fusion::SplitRules& rules,
                                                   Provider& provider) {
  COFACTOR_ASSIGN_OR_RETURN(FusedGraph joined, fusion::JoinIntoBlocks(graph, rules, provider));
  return fusion::JoinIntoLayers(std::move(joined));
}

}  // namespace

void RegisterFusion(Registry& registry) {
  registry.SetFuser(DeviceKind::kCuda,
                    std::bind_front(fusion::Fuse, fusion::Backend{{MaxThreadCost, true},
                                                                  200'000,
                                                                  GeneratedKernel,
                                                                  JoinIntoBlocksAndLayers}));
}

}  // namespace cofactor::cuda
