#include "cofactor/ops/fusion/cuda/blocks.h"

#include "cofactor/ops/fusion/cuda/block_source.h"
#include "cofactor/ops/fusion/cuda/compile.h"
#include "cofactor/ops/fusion/partition/row_groups.h"
#include "cofactor/runtime/cuda/provider.h"

namespace cofactor::fusion {
namespace {

// With more, too few blocks would be at work at once, and compiling would take seconds.
constexpr size_t kMaxSharedBytes = 110 << 10;
constexpr size_t kMaxInstructions = 8'000;

Kernel BlockKernel(const BlockProgram& program, const Node& node, int device_index) {
  const auto kernel = std::make_shared<FusedKernel>(BlockSource(program), device_index);
  const auto run = [=, batch = program.batch, bytes = program.shared_bytes,
                    inputs = node.inputs.size(),
                    outputs = node.outputs.size()](const KernelArgs& args) {
    FusedKernel::Parameters parameters = {&batch.rows, &args.failures};
    for (size_t i = 0; i < inputs + outputs; ++i) {
      parameters.push_back(i < inputs ? static_cast<const void*>(&args.inputs[i])
                                      : static_cast<const void*>(&args.outputs[i - inputs]));
    }
    return kernel->Launch((batch.rows - 1) / batch.rows_per_block() + 1, kBlockThreads, bytes,
                          parameters, args.stream);
  };
  return {.run = run, .explain = [](const FailureRecord&) { return NeedsUnfusedRun(); }};
}

class BlockJoiner {
 public:
  BlockJoiner(const Graph& graph, BlockBatch batch, Provider& provider)
      : graph_(graph),
        batch_(batch),
        provider_(cuda::AsCuda(provider)),
        work_(graph.nodes.size()),
        levels_(graph,
                [&](size_t n) {
                  work_[n] = BlockWorkOf(graph, graph.nodes[n], batch);
                  return work_[n] ? std::optional(work_[n]->cut_inputs) : std::nullopt;
                }),
        readers_(graph.values.size()),
        joined_{graph} {
    for (const GraphOutput& output : graph.outputs) ++readers_[levels_.roots[output.value]];
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue && !node.op->aliases_input) ++readers_[levels_.roots[input]];
      }
    }
    joined_.graph.nodes.clear();
    for (ValueInfo& value : joined_.graph.values) value.producer = -1;
  }

  FusedGraph Run() && {
    for (const auto& [level, nodes] : levels_.nodes) Join(nodes);
    return std::move(joined_);
  }

 private:
  // As one kernel, or else as two halves.
  void Join(std::span<const size_t> nodes) {
    std::vector<BlockNode> members;
    bool needs_block = false;
    for (const size_t n : nodes) {
      if (!work_[n]) continue;
      members.push_back({static_cast<int>(n), &*work_[n]});
      needs_block = needs_block || work_[n]->needs_block;
    }
    const bool joins = needs_block && members.size() > 1;
    if (joins && !AddKernelIfItFits(members)) {
      Join(nodes.first(nodes.size() / 2));
      return Join(nodes.subspan(nodes.size() / 2));
    }
    for (const size_t n : nodes) {
      if (!joins || !work_[n]) Add(graph_.nodes[n]);
    }
  }

  bool AddKernelIfItFits(std::span<const BlockNode> members) {
    const BlockProgram program = RecordBlock(graph_, levels_.roots, readers_, batch_, members);
    if (program.instructions > kMaxInstructions ||
        program.shared_bytes > std::min<size_t>(kMaxSharedBytes, provider_.max_shared_bytes()))
      return false;
    const Node& first = graph_.nodes[members.front().position];
    Node node{.op = &FusedOp(),
              .check = true,
              .name = first.name,
              .origin = absl::StrCat(members.size(), " nodes in blocks from ", first.Operator())};
    for (const BlockStep& step : program.steps) {
      for (const int i : step.loaded) node.inputs.push_back(program.buffers[i].value);
      for (const int i : step.stored) node.outputs.push_back(program.buffers[i].value);
    }
    joined_.kernels[joined_.graph.nodes.size()] =
        BlockKernel(program, node, provider_.device().index);
    Add(node);
    return true;
  }

  void Add(const Node& node) {
    for (const ValueId output : node.outputs)
      joined_.graph.values[output].producer = static_cast<int>(joined_.graph.nodes.size());
    joined_.graph.nodes.push_back(node);
  }

  const Graph& graph_;
  BlockBatch batch_;
  cuda::CudaProvider& provider_;
  std::vector<std::optional<BlockWork>> work_;
  const Levels levels_;
  std::vector<int> readers_;  // by root
  FusedGraph joined_;
};

}  // namespace

absl::StatusOr<FusedGraph> JoinIntoBlocks(const Graph& graph, const SplitRules& thread_rules,
                                          Provider& provider) {
  const std::optional<BlockBatch> batch = FindBlockBatch(graph, thread_rules);
  return batch ? BlockJoiner(graph, *batch, provider).Run() : FusedGraph{graph};
}

}  // namespace cofactor::fusion
