#include "cofactor/ops/fusion/cpu/slabs.h"

#include <bit>

#include "cofactor/ops/fusion/cpu/slab_kernel.h"
#include "cofactor/ops/fusion/cpu/slab_rule.h"
#include "cofactor/ops/fusion/partition/row_groups.h"
#include "cofactor/runtime/session/placement.h"

namespace cofactor::fusion {
namespace {

// For a slab of the largest value, and for an operand that every slab reads all of.
constexpr size_t kCacheBytes = 128 << 10;
// They fill the lanes of any kernel.
constexpr int64_t kMinRows = 32;

// The first size of the largest input.
int64_t BatchSize(const Graph& graph) {
  std::pair<int64_t, int64_t> largest;
  for (const GraphInput& input : graph.inputs) {
    const Shape shape = KnownShapeOf(graph, input.value);
    if (!shape.empty()) largest = std::max(largest, {Product(shape), shape[0]});
  }
  return largest.second;
}

// Each odd level may become one kernel.
class SlabJoiner {
 public:
  SlabJoiner(const Backend& backend, const FusedGraph& fused, const RecordedRegions& regions,
             int64_t batch, int threads)
      : backend_(backend),
        fused_(fused),
        graph_(fused.graph),
        regions_(regions),
        batch_(batch),
        threads_(threads),
        levels_(graph_, [&](size_t n) { return CutInputs(n); }) {}

  // None if no level is worth it.
  absl::StatusOr<std::optional<FusedGraph>> Run() && {
    const auto is_cut = [&](const auto& level) { return SlabsFor(level.first).has_value(); };
    if (std::ranges::none_of(levels_.nodes, is_cut)) return std::nullopt;
    FusedGraph joined{graph_};
    joined.graph.nodes.clear();
    for (const auto& [level, nodes] : levels_.nodes) {
      const std::optional<Slabs> slabs = SlabsFor(level);
      if (slabs) COFACTOR_RETURN_IF_ERROR(AddJoined(level, *slabs, joined));
      for (const size_t n : nodes) {
        if (slabs && !graph_.nodes[n].op->aliases_input) continue;
        if (regions_.contains(n)) joined.kernels[joined.graph.nodes.size()] = fused_.kernels.at(n);
        joined.graph.nodes.push_back(graph_.nodes[n]);
      }
    }
    return joined;
  }

 private:
  size_t BytesOf(ValueId id) const { return SpecOf(graph_[id]).bytes(); }

  std::optional<std::vector<bool>> CutInputs(size_t n) const {
    const Node& node = graph_.nodes[n];
    if (const auto region = regions_.find(n); region != regions_.end()) {
      if (region->second.items % batch_ != 0) return {};
      std::vector<bool> cut;
      for (const Argument& argument : region->second.program.inputs) cut.push_back(!argument.map.is_uniform());
      return cut;
    }
    const auto has_batch = [&](ValueId id) {
      const Shape shape = KnownShapeOf(graph_, id);
      return !shape.empty() && Product(shape) > 0 && shape[0] % batch_ == 0;
    };
    if (node.outputs.empty() || !std::ranges::all_of(node.outputs, has_batch)) return {};
    std::optional<std::vector<bool>> cut = InputsCutWithOutputs(graph_, node);
    for (size_t i = 0; cut && i < node.inputs.size(); ++i) {
      if ((*cut)[i] ? !has_batch(node.inputs[i])
                    : node.op->name.ends_with("MatMul") && BytesOf(node.inputs[i]) > kCacheBytes)
        return {};
    }
    return cut;
  }

  // None unless one kernel hands on to another more than a cache holds, and all threads have work.
  std::optional<Slabs> SlabsFor(int level) const {
    if (level % 2 == 0) return {};
    size_t largest = 0;
    size_t handed_on = 0;
    for (const size_t n : levels_.nodes.at(level)) {
      if (!levels_.cut_inputs.contains(n)) continue;
      const Node& node = graph_.nodes[n];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!levels_.cut_inputs.at(n)[i]) continue;
        largest = std::max(largest, BytesOf(node.inputs[i]));
        if (levels_.made_in[levels_.roots[node.inputs[i]]] == level)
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

  absl::Status AddJoined(int level, Slabs slabs, FusedGraph& joined) const {
    const OpDef* const reshape = Registry::Default().FindOp("Reshape");
    FusedGraph slab;
    Graph& graph = slab.graph;
    Node outer{.op = &FusedOp(), .check = true};
    std::vector<size_t> row_bytes;
    std::map<std::pair<ValueId, bool>, ValueId> own;  // by root, and by whether it is cut
    const auto add_value = [&](ValueInfo value) {
      graph.values.push_back(std::move(value));
      return static_cast<ValueId>(graph.values.size() - 1);
    };
    const auto read = [&](ValueId id, bool cut) {
      const ValueInfo info = cut ? Cut(id, slabs) : graph_[id];
      const auto [source, is_new] = own.try_emplace({levels_.roots[id], cut});
      if (is_new) {
        graph.inputs.push_back({source->second = add_value({.type = info.type})});
        outer.inputs.push_back(levels_.roots[id]);
        row_bytes.push_back(cut ? BytesOf(id) / batch_ : 0);
      }
      graph.nodes.push_back(
          {.op = reshape, .inputs = {source->second}, .outputs = {add_value(info)}});
      return graph.nodes.back().outputs[0];
    };
    int count = 0;
    for (const size_t n : levels_.nodes.at(level)) {
      if (!levels_.cut_inputs.contains(n)) continue;
      Node node = graph_.nodes[n];
      if (count++ == 0) outer.name = node.name;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kNoValue)
          node.inputs[i] = read(node.inputs[i], levels_.cut_inputs.at(n)[i]);
      }
      for (ValueId& output : node.outputs) {
        const ValueId whole = std::exchange(output, add_value(Cut(output, slabs)));
        graph.values[own[{whole, true}] = output].producer = static_cast<int>(graph.nodes.size());
        if (levels_.last_read_in[whole] <= level) continue;
        graph.outputs.push_back({"", output});
        outer.outputs.push_back(whole);
      }
      if (const auto region = regions_.find(n); region != regions_.end()) {
        const auto& [program, items] = region->second;
        COFACTOR_ASSIGN_OR_RETURN(
            slab.kernels[graph.nodes.size()],
            backend_.compile(program, items / batch_ * slabs.rows, CpuProvider(), 1));
      }
      graph.nodes.push_back(std::move(node));
    }
    for (const ValueId output : outer.outputs) row_bytes.push_back(BytesOf(output) / batch_);
    outer.origin = absl::StrCat(count, " steps in slabs from");
    DeviceConstants none;
    COFACTOR_ASSIGN_OR_RETURN(Plan plan, LayOut(slab, CpuProvider(), 1, none));
    joined.kernels[joined.graph.nodes.size()] =
        SlabKernel(std::move(plan), slabs, std::move(row_bytes), threads_);
    joined.graph.nodes.push_back(std::move(outer));
    return absl::OkStatus();
  }

  const Backend& backend_;
  const FusedGraph& fused_;
  const Graph& graph_;
  const RecordedRegions& regions_;
  int64_t batch_;
  int threads_;
  const Levels levels_;
};

}  // namespace

absl::StatusOr<FusedGraph> JoinIntoSlabs(const Backend& backend, FusedGraph fused,
                                         const RecordedRegions& regions, int threads) {
  const int64_t batch = BatchSize(fused.graph);
  if (batch < kMinRows) return fused;
  COFACTOR_ASSIGN_OR_RETURN(std::optional<FusedGraph> joined,
                            SlabJoiner(backend, fused, regions, batch, threads).Run());
  return joined ? *std::move(joined) : std::move(fused);
}

}  // namespace cofactor::fusion
