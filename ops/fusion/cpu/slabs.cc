#include "cofactor/ops/fusion/cpu/slabs.h"

#include <bit>

#include "cofactor/ops/fusion/partition/row_groups.h"
#include "cofactor/runtime/graph/registry.h"
#include "cofactor/runtime/session/placement.h"

namespace cofactor::fusion {
namespace {

// For a slab of the largest value, and for an operand that every slab reads all of.
constexpr size_t kCacheBytes = 128 << 10;
// They fill the lanes of any kernel.
constexpr int64_t kMinRows = 32;

// Each group that works by rows may become one kernel.
class SlabJoiner {
 public:
  SlabJoiner(const Partition& partition, int64_t batch, RegionCompiler compile, int threads)
      : graph_(partition.fused.graph),
        fusions_(partition.fused.fusions),
        regions_(partition.regions),
        batch_(batch),
        compile_(compile),
        threads_(threads),
        groups_(graph_, [&](size_t n) { return CutInputs(n); }) {}

  bool Pays() const {
    return std::ranges::any_of(
        groups_.nodes, [&](const auto& group) { return SlabsFor(group.first).has_value(); });
  }

  absl::StatusOr<FusedGraph> Run() const {
    FusedGraph joined = FusedGraph::WithoutNodes(graph_);
    for (const auto& [group, nodes] : groups_.nodes) {
      const std::optional<Slabs> slabs = SlabsFor(group);
      if (slabs) COFACTOR_RETURN_IF_ERROR(AddJoined(group, *slabs, joined));
      for (const size_t n : nodes) {
        if (!slabs || graph_.nodes[n].op->aliases_input) joined.Add(graph_.nodes[n], fusions_[n]);
      }
    }
    return joined;
  }

 private:
  size_t BytesOf(ValueId id) const { return SpecOf(graph_[id]).bytes(); }

  std::optional<std::vector<bool>> CutInputs(size_t n) const {
    const Node& node = graph_.nodes[n];
    if (const auto region = regions_.find(n); region != regions_.end()) {
      const ItemProgram& program = region->second->program;
      const auto has_rows = [](const Argument& argument) { return argument.rows.has_value(); };
      const auto is_plain = [&](const Argument& a) { return a.map.is_dense() && !has_rows(a); };
      if (region->second->items % batch_ != 0 || std::ranges::any_of(program.inputs, has_rows) ||
          !std::ranges::all_of(program.outputs, is_plain) || MayRunLong(program.code))
        return {};
      std::vector<bool> cut;
      cut.reserve(program.inputs.size());
      for (const Argument& argument : program.inputs) cut.push_back(!argument.map.is_uniform());
      return cut;
    }
    const auto has_batch = [&](ValueId id) {
      const Shape shape = KnownShapeOf(graph_, id);
      return !shape.empty() && Product(shape) > 0 && shape[0] % batch_ == 0;
    };
    if (!std::ranges::all_of(node.outputs, has_batch)) return {};
    const std::optional<NodeBatch> own = BatchOfNode(graph_, node);
    if (!own || own->sizes.empty() ||
        Registry::Default().IsOverridden(*node.op, DeviceKind::kCpu, graph_.ElementType(node)))
      return {};
    std::vector<bool> cut;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      cut.push_back(own->inputs[i][0] > 1);
      // A product would go through a large shared matrix anew for each slab.
      if (!cut[i] && own->work == MatrixWork::kProduct && BytesOf(node.inputs[i]) > kCacheBytes)
        return {};
    }
    return cut;
  }

  // None unless one kernel hands on to another more than a cache holds, and all threads have work.
  std::optional<Slabs> SlabsFor(GroupId group) const {
    if (!group.by_rows) return {};
    size_t largest = 0;
    size_t handed_on = 0;
    for (const size_t n : groups_.nodes.at(group)) {
      if (!groups_.cut_inputs.contains(n)) continue;
      const Node& node = graph_.nodes[n];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!groups_.cut_inputs.at(n)[i]) continue;
        largest = std::max(largest, BytesOf(node.inputs[i]));
        if (groups_.made_in[groups_.roots[node.inputs[i]]] == group)
          handed_on += BytesOf(node.inputs[i]);
      }
    }
    if (handed_on < 8 * kCacheBytes) return {};
    const auto fitting = static_cast<int64_t>(std::bit_floor(kCacheBytes / (largest / batch_)));
    const Slabs slabs{batch_, std::max(kMinRows, fitting)};
    return slabs.count() >= std::max(8, 2 * threads_) ? std::optional(slabs) : std::nullopt;
  }

  // The value as one slab has it. Only a region's own values may lack the batch as their first
  // axis.
  ValueInfo Cut(ValueId id, Slabs slabs) const {
    Shape shape = KnownShapeOf(graph_, id);
    if (shape[0] % batch_ != 0) shape = {Product(shape)};
    shape[0] = shape[0] / batch_ * slabs.rows;
    return {.type = {graph_[id].type.dtype, ToDims(shape)}};
  }

  absl::Status AddJoined(GroupId group, Slabs slabs, FusedGraph& joined) const {
    const OpDef* const reshape = Registry::Default().FindOp("Reshape");
    FusedGraph slab;
    Graph& graph = slab.graph;
    std::vector<size_t> members = groups_.nodes.at(group);
    std::erase_if(members, [&](size_t n) { return !groups_.cut_inputs.contains(n); });
    Node outer = FusedNode(members.size(), "steps in slabs", graph_.nodes[members[0]]);
    std::vector<size_t> row_bytes;
    std::map<std::pair<ValueId, bool>, ValueId> own;  // by root, and by whether it is cut
    const auto add_value = [&](ValueInfo value) {
      graph.values.push_back(std::move(value));
      return static_cast<ValueId>(graph.values.size() - 1);
    };
    const auto read = [&](ValueId id, bool cut) {
      const ValueInfo info = cut ? Cut(id, slabs) : graph_[id];
      const auto [source, is_new] = own.try_emplace({groups_.roots[id], cut});
      if (is_new) {
        graph.inputs.push_back({source->second = add_value({.type = info.type})});
        outer.inputs.push_back(groups_.roots[id]);
        row_bytes.push_back(cut ? BytesOf(id) / batch_ : 0);
      }
      slab.Add({.op = reshape, .inputs = {source->second}, .outputs = {add_value(info)}}, {});
      return graph.nodes.back().outputs[0];
    };
    for (const size_t n : members) {
      Node node = graph_.nodes[n];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kNoValue)
          node.inputs[i] = read(node.inputs[i], groups_.cut_inputs.at(n)[i]);
      }
      for (ValueId& output : node.outputs) {
        const ValueId whole = std::exchange(output, add_value(Cut(output, slabs)));
        own[{whole, true}] = output;
        if (groups_.last_read_in[whole] <= group) continue;
        graph.outputs.push_back({"", output});
        outer.outputs.push_back(whole);
      }
      FusedGraph::Fusion fusion = fusions_[n];
      if (regions_.contains(n)) {
        const RecordedRegion& region = *regions_.at(n);
        COFACTOR_ASSIGN_OR_RETURN(fusion.kernel,
                                  compile_(region.program, region.items / batch_ * slabs.rows));
      }
      slab.Add(std::move(node), std::move(fusion));
    }
    for (const ValueId output : outer.outputs) row_bytes.push_back(BytesOf(output) / batch_);

    DeviceConstants none;
    COFACTOR_ASSIGN_OR_RETURN(Plan plan, LayOut(slab, CpuProvider(), 1, none));
    StepSummary summary{
        .note = absl::StrCat("each slab has ", slabs.rows, " of the ", batch_, " rows"),
        .parts = std::exchange(plan.summaries, {})};
    joined.Add(
        std::move(outer),
        {SlabKernel(std::move(plan), slabs, std::move(row_bytes), threads_), std::move(summary)});
    return absl::OkStatus();
  }

  const Graph& graph_;
  const std::vector<FusedGraph::Fusion>& fusions_;
  const decltype(Partition::regions)& regions_;
  int64_t batch_;
  RegionCompiler compile_;
  int threads_;
  const RowGroups groups_;
};

}  // namespace

absl::StatusOr<FusedGraph> JoinIntoSlabs(Partition partition, int64_t batch, RegionCompiler compile,
                                         int threads) {
  if (batch >= kMinRows) {
    if (const SlabJoiner joiner(partition, batch, compile, threads); joiner.Pays())
      return joiner.Run();
  }
  return std::move(partition.fused);
}

}  // namespace cofactor::fusion
