#include "cofactor/ops/fusion/cuda/block_program.h"
#include "cofactor/ops/fusion/cuda/gpu_fusion.h"
#include "cofactor/ops/fusion/partition/row_groups.h"

namespace cofactor::fusion {
namespace {

// With more, too few blocks would be at work at once, and compiling would take seconds.
constexpr size_t kMaxSharedBytes = 110 << 10;
constexpr size_t kMaxInstructions = 8'000;

Kernel BlockKernel(const BlockProgram& program, const Node& node,
                   const std::shared_ptr<const FusedKernel>& kernel) {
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
  const bool checks = std::ranges::any_of(program.steps, [](const BlockStep& step) {
    const auto* const items = std::get_if<BlockStep::Items>(&step.work);
    return items != nullptr ? MayFail(items->program.code)
                            : std::get<GroupRoutine>(step.work).checks;
  });
  return {.run = run, .explain = NeedsUnfusedRun, .checks = checks};
}

class BlockJoiner {
 public:
  BlockJoiner(const Graph& graph, BlockBatch batch, const Gpu& gpu)
      : graph_(graph),
        batch_(batch),
        gpu_(gpu),
        work_(graph.nodes.size()),
        groups_(graph,
                [&](size_t n) {
                  work_[n] = BlockWorkOf(graph, graph.nodes[n], batch);
                  return work_[n] ? std::optional(work_[n]->cut_inputs) : std::nullopt;
                }),
        readers_(graph.values.size()),
        joined_(FusedGraph::WithoutNodes(graph)) {
    for (const GraphOutput& output : graph.outputs) ++readers_[groups_.roots[output.value]];
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue && !node.op->aliases_input) ++readers_[groups_.roots[input]];
      }
    }
  }

  absl::StatusOr<FusedGraph> Run() && {
    for (const auto& [group, nodes] : groups_.nodes)
      COFACTOR_RETURN_IF_ERROR(Join(nodes, "no other node can work on the same rows"));
    return std::move(joined_);
  }

 private:
  // As one kernel, or else as two halves.
  absl::Status Join(std::span<const size_t> nodes, std::string_view why_it_ends) {
    std::vector<BlockNode> members;
    bool needs_block = false;
    for (const size_t n : nodes) {
      if (!work_[n]) continue;
      members.push_back({static_cast<int>(n), &*work_[n]});
      needs_block = needs_block || work_[n]->needs_block;
    }
    const bool joins = needs_block && members.size() > 1;
    if (joins) {
      COFACTOR_ASSIGN_OR_RETURN(const BlockProgram program,
                                RecordBlock(graph_, groups_.roots, readers_, batch_, members));
      if (program.instructions > kMaxInstructions ||
          program.shared_bytes > std::min<size_t>(kMaxSharedBytes, gpu_.max_shared_bytes)) {
        COFACTOR_RETURN_IF_ERROR(
            Join(nodes.first(nodes.size() / 2), "more would not fit one block"));
        return Join(nodes.subspan(nodes.size() / 2), why_it_ends);
      }
      AddKernel(program, members, why_it_ends);
    }
    for (const size_t n : nodes) {
      if (!joins || !work_[n]) joined_.Add(graph_.nodes[n], {});
    }
    return absl::OkStatus();
  }

  void AddKernel(const BlockProgram& program, std::span<const BlockNode> members,
                 std::string_view why_it_ends) {
    Node node = FusedNode(members.size(), "nodes in blocks", graph_.nodes[members[0].position]);
    for (const BlockStep& step : program.steps) {
      for (const int i : step.loaded) node.inputs.push_back(program.buffers[i].value);
      for (const int i : step.stored) node.outputs.push_back(program.buffers[i].value);
    }
    const std::string source = BlockSource(program);
    StepSummary summary{
        .note = absl::StrCat(batch_.rows, " rows with ", kBlockThreads / batch_.rows_per_block(),
                             " threads for each; the region ends because ", why_it_ends),
        .program = [source] { return std::string(source); }};
    for (const BlockNode& member : members)
      summary.parts.push_back({graph_.nodes[member.position].Describe()});
    joined_.Add(node, {BlockKernel(program, node, gpu_.load(source)), std::move(summary)});
  }

  const Graph& graph_;
  BlockBatch batch_;
  const Gpu& gpu_;
  std::vector<std::optional<BlockWork>> work_;
  const RowGroups groups_;
  std::vector<int> readers_;  // by root
  FusedGraph joined_;
};

}  // namespace

absl::StatusOr<FusedGraph> JoinIntoBlocks(const Graph& graph, const CostModel& costs,
                                          const Gpu& gpu) {
  const std::optional<BlockBatch> batch = FindBlockBatch(graph, costs);
  return batch ? BlockJoiner(graph, *batch, gpu).Run() : FusedGraph::Unfused(graph);
}

}  // namespace cofactor::fusion
