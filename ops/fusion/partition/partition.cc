#include "cofactor/ops/fusion/partition/partition.h"

#include <numeric>
#include <set>

#include "absl/base/no_destructor.h"
#include "cofactor/ops/fusion/partition/region.h"

namespace cofactor::fusion {
namespace {

StepSummary SummaryOf(const Node& node) {
  StepSummary summary{node.Describe()};
  for (const auto& [name, subgraph] : node.Subgraphs()) {
    for (const Node& inner : subgraph->nodes) {
      if (!inner.op->aliases_input) summary.parts.push_back(SummaryOf(inner));
    }
  }
  return summary;
}

// Takes the nodes as they become ready: first all that cannot be fused, and then a region that
// grows for as long as a ready node can join it. So no path leaves a region and comes back.
class Partitioner {
 public:
  Partitioner(const FusedGraph& given, const CostModel& costs, RegionCompiler compile)
      : graph_(given.graph),
        given_(given.fusions),
        costs_(costs),
        compile_(compile),
        splits_(SplitNodes(graph_, costs)),
        roots_(graph_.values.size()),
        readers_left_(graph_.values.size()),
        waits_for_(graph_.nodes.size()),
        successors_(graph_.nodes.size()),
        result_{FusedGraph::WithoutNodes(graph_)} {
    std::iota(roots_.begin(), roots_.end(), 0);
    const std::vector<bool> is_live = FindLiveNodes();
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      const Node& node = graph_.nodes[n];
      if (!is_live[n]) continue;
      if (KeepsNumbers(graph_, node)) roots_[node.outputs[0]] = roots_[node.inputs[0]];
      CountReads(n, 1);
      for (const ValueId input : ReadBy(n)) {
        if (input == kNoValue || graph_[input].producer < 0) continue;
        successors_[graph_[input].producer].push_back(n);
        ++waits_for_[n];
      }
      if (waits_for_[n] == 0) MakeReady(n);
    }
    for (const GraphOutput& output : graph_.outputs) ++readers_left_[roots_[output.value]];
  }

  absl::StatusOr<Partition> Run() && {
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      if (IsControlFlow(n) && !splits_[n].ok() && costs_.max_loop_instructions > 0)
        return Unsupported(graph_.nodes[n].Describe(), " ", splits_[n].status().message());
    }
    while (!plain_.empty() || !aliases_.empty() || !fusible_.empty()) {
      if (std::set<int>& ready = aliases_.empty() ? plain_ : aliases_; !ready.empty()) {
        const int n = Take(ready, ready.begin());
        KeepUnfused(n, splits_[n].status().message());
      } else {
        COFACTOR_RETURN_IF_ERROR(GrowRegion());
      }
    }
    return std::move(result_);
  }

 private:
  bool IsControlFlow(int n) const { return graph_.nodes[n].op->control != nullptr; }

  // A loop whose items stop by themselves does not read the condition of the whole batch.
  std::vector<ValueId> ReadBy(int n) const {
    if (!IsControlFlow(n) || !splits_[n].ok()) return graph_.nodes[n].inputs;
    std::vector<ValueId> values;
    for (const NodeWork::Operand& operand : splits_[n]->work.operands)
      values.push_back(operand.value);
    return values;
  }

  std::vector<bool> FindLiveNodes() const {
    std::vector<bool> used(graph_.values.size());
    for (const GraphOutput& output : graph_.outputs) used[output.value] = true;
    std::vector<bool> is_live(graph_.nodes.size());
    for (auto n = static_cast<int>(is_live.size()); n-- > 0;) {
      is_live[n] = IsLive(graph_.nodes[n], used);
      for (const ValueId input : is_live[n] ? ReadBy(n) : std::vector<ValueId>()) {
        if (input != kNoValue) used[input] = true;
      }
    }
    return is_live;
  }

  void CountReads(int n, int change) {
    const Node& node = graph_.nodes[n];
    for (const ValueId input : ReadBy(n) | std::views::drop(KeepsNumbers(graph_, node) ? 1 : 0)) {
      if (input != kNoValue) readers_left_[roots_[input]] += change;
    }
  }

  void MakeReady(int n) {
    // One with a check reads its condition from memory.
    const bool is_alias = KeepsNumbers(graph_, graph_.nodes[n]) && !graph_.nodes[n].check;
    (splits_[n].ok() ? fusible_ : (is_alias ? aliases_ : plain_)).insert(n);
  }

  int Take(std::set<int>& ready, std::set<int>::iterator position) {
    const int n = ready.extract(position).value();
    CountReads(n, -1);
    for (const int successor : successors_[n]) {
      if (--waits_for_[successor] == 0) MakeReady(successor);
    }
    return n;
  }

  void KeepUnfused(int n, std::string_view why) {
    FusedGraph::Fusion fusion = given_[n];
    if (!fusion.kernel.run) fusion.summary.note = absl::StrCat("not fused: it ", why);
    result_.fused.Add(graph_.nodes[n], std::move(fusion));
  }

  absl::Status GrowRegion() {
    // Work on parameters comes first, so that it does not cut the work on the batch in two.
    const int seed = *std::ranges::min_element(fusible_, {}, [&](int n) {
      return std::pair(splits_[n]->items, splits_[n]->work.precision == kNoType);
    });
    Region region(graph_, roots_, *splits_[seed], &known_);
    std::set<int> taken;  // with the aliases among its nodes
    while (region.instructions() < costs_.max_instructions) {
      while (!aliases_.empty()) taken.insert(Take(aliases_, aliases_.begin()));
      const auto next = std::ranges::find_if(
          fusible_, [&](int n) { return region.Objection(*splits_[n]).empty(); });
      if (next == fusible_.end()) break;
      const int n = Take(fusible_, next);
      taken.insert(n);
      COFACTOR_RETURN_IF_ERROR(region.Add(n, *splits_[n]));
    }
    const bool has_no_choice =
        std::ranges::any_of(region.nodes(), [&](int n) { return IsControlFlow(n); });
    const bool is_alone = !has_no_choice && region.nodes().size() < costs_.min_nodes;
    bool fused = false;
    if (!is_alone) {
      COFACTOR_ASSIGN_OR_RETURN(fused,
                                AddKernelIfItPays(region, has_no_choice, WhyItEnds(region, taken)));
    }
    for (const int n : taken) {
      if (fused && splits_[n].ok()) continue;
      KeepUnfused(n, is_alone ? "has no neighbour to join" : "would be no faster in a region");
    }
    return absl::OkStatus();
  }

  std::string WhyItEnds(const Region& region, const std::set<int>& taken) const {
    if (region.instructions() >= costs_.max_instructions)
      return absl::StrCat("it has reached ", costs_.max_instructions, " instructions");
    std::string why = "no other node reads its results";
    for (const int n : taken) {
      for (const int reader : successors_[n]) {
        if (taken.contains(reader)) continue;
        const absl::StatusOr<SplitNode>& split = splits_[reader];
        const std::string_view objection =
            split.ok() ? region.Objection(*split) : split.status().message();
        why = absl::StrCat(graph_.nodes[reader].Describe(), " ",
                           objection.empty() ? "needs a node that cannot join" : objection);
        if (!objection.empty()) return why;
      }
    }
    return why;
  }

  absl::StatusOr<bool> AddKernelIfItPays(Region& region, bool has_no_choice,
                                         std::string_view why_it_ends) {
    StepSummary summary;
    for (const int n : region.nodes()) summary.parts.push_back(SummaryOf(graph_.nodes[n]));
    const size_t count = region.nodes().size();
    Node node = FusedNode(count, count == 1 ? "fused node" : "fused nodes",
                          graph_.nodes[region.nodes()[0]]);
    COFACTOR_ASSIGN_OR_RETURN(RecordedRegion finished, std::move(region).Finish([&](ValueId id) {
      return readers_left_[id] > 0;
    }));
    if (!has_no_choice && !costs_.pays(finished)) return false;
    const auto recorded = std::make_shared<const RecordedRegion>(std::move(finished));
    const ItemProgram& program = recorded->program;
    summary.note =
        absl::StrCat(recorded->items, recorded->items == 1 ? " item of " : " items of ",
                     program.code.size(), " instructions; the region ends because ", why_it_ends);
    summary.program = [recorded] { return ToString(recorded->program); };

    for (const Argument& input : program.inputs) node.inputs.push_back(input.value);
    for (const Argument& output : program.outputs) node.outputs.push_back(output.value);
    COFACTOR_ASSIGN_OR_RETURN(Kernel kernel,
                              Annotate(compile_(program, recorded->items), node.Describe()));
    kernel.explain = NeedsUnfusedRun;
    kernel.checks = MayFail(program.code);
    result_.regions[result_.fused.graph.nodes.size()] = recorded;
    result_.fused.Add(std::move(node), {std::move(kernel), std::move(summary)});
    return true;
  }

  const Graph& graph_;
  const std::vector<FusedGraph::Fusion>& given_;
  const CostModel& costs_;
  RegionCompiler compile_;
  const std::vector<absl::StatusOr<SplitNode>> splits_;
  std::vector<ValueId> roots_;
  std::vector<int> readers_left_;  // by root
  std::vector<int> waits_for_;
  std::vector<std::vector<int>> successors_;
  // The nodes that are ready.
  std::set<int> plain_;
  std::set<int> aliases_;
  std::set<int> fusible_;
  KnownNumbers known_;
  Partition result_;
};

}  // namespace

Node FusedNode(size_t count, std::string_view kind, const Node& first) {
  static const absl::NoDestructor<OpDef> op(
      OpDef{.name = "Fused", .inputs = {{.name = "inputs", .variadic = true}}});
  return {.op = op.get(),
          .check = true,
          .name = first.name,
          .origin = absl::StrCat(count, " ", kind, " from ", first.Operator())};
}

absl::StatusOr<Partition> FuseRegions(const FusedGraph& given, const CostModel& costs,
                                      RegionCompiler compile) {
  return Partitioner(given, costs, compile).Run();
}

}  // namespace cofactor::fusion
