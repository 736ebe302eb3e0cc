#include "cofactor/ops/fusion/partition/split.h"

#include "cofactor/ops/fusion/partition/control.h"

namespace cofactor::fusion {
namespace {

class Splitter {
 public:
  Splitter(const Graph& graph, const CostModel& costs, Shape batch)
      : graph_(graph), costs_(costs), batch_(std::move(batch)), fine_items_(graph.values.size()) {}

  // Takes the nodes in order, but for loops and branches.
  absl::StatusOr<SplitNode> Split(const Node& node, const absl::StatusOr<NodeWork>& found) {
    if (node.op->aliases_input) fine_items_[node.outputs[0]] = fine_items_[node.inputs[0]];
    COFACTOR_RETURN_IF_ERROR(found.status());
    const NodeWork& work = *found;
    if (work.fills_vectors && !costs_.items_are_threads)
      return Unsupported("is faster in its own kernel");
    if (work.has_loop && costs_.max_loop_instructions == 0) return Unsupported("has a loop");
    std::optional<SplitNode> split = FinelyOrByBatch(node, work);
    if (split) return *std::move(split);
    if (SplitInto(work, Product(batch_))) return Unsupported("has too much work for one item");
    return Unsupported("does not keep the ", Product(batch_), " items of the batch apart");
  }

 private:
  static constexpr int64_t kMaxFineCost = 64;
  static constexpr int64_t kMaxMappedItems = INT32_MAX;
  // A thread with more would keep little of it in registers, and take long to compile.
  static constexpr int64_t kMaxElementsOfThread = 512;

  // A fine split has many more items than the main batch, and a few elements in each. A node takes
  // over the fine split of an operand, so that the two can share a region.
  std::optional<SplitNode> FinelyOrByBatch(const Node& node, const NodeWork& work) {
    const auto finely = [&](int64_t items) {
      std::optional<SplitNode> split = items > 1 && items <= kMaxMappedItems
                                           ? SplitWithin(work, items, kMaxFineCost)
                                           : std::nullopt;
      if (split) fine_items_[node.outputs[0]] = items;
      return split;
    };
    for (const NodeWork::Operand& operand : work.operands) {
      if (auto split = finely(fine_items_[operand.value])) return split;
    }
    if (auto split = ByBatch(node, work)) return split;
    return costs_.items_are_threads ? finely(FineItems(work)) : std::nullopt;
  }

  // An item keeps the last axes if they are short, or else four elements.
  static int64_t FineItems(const NodeWork& work) {
    Shape outer = work.outer;
    int64_t cost = work.cost;
    for (; !outer.empty() && cost * outer.back() <= 32; outer.pop_back()) cost *= outer.back();
    return Product(outer) / (cost == 1 && !outer.empty() && outer.back() % 4 == 0 ? 4 : 1);
  }

  std::optional<SplitNode> SplitWithin(const NodeWork& work, int64_t items,
                                       int64_t max_cost) const {
    std::optional<SplitNode> split = SplitInto(work, items);
    if (!split || work.cost > max_cost / Product(split->work.outer)) return {};
    const bool plain = std::ranges::all_of(
        split->maps, [](const ItemMap& map) { return map.is_dense() || map.is_uniform(); });
    return plain || (costs_.items_are_threads && items <= kMaxMappedItems) ? split : std::nullopt;
  }

  // By the main batch, or else by less and less of it.
  std::optional<SplitNode> ByBatch(const Node& node, const NodeWork& work) const {
    int64_t elements = 0;
    bool has_batch = false;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (id == kNoValue) continue;
        const Shape shape = KnownShapeOf(graph_, id);
        elements = std::max(elements, Product(shape));
        has_batch |= !batch_.empty() && batch_[0] > 1 && !graph_[id].constant.defined() &&
                     std::ranges::any_of(shape, [&](int64_t n) { return n % batch_[0] == 0; });
      }
    }
    for (Shape batch = batch_;; batch.pop_back()) {
      const int64_t items = std::max<int64_t>(Product(batch), 1);
      if (costs_.items_are_threads &&
          (elements > items * kMaxElementsOfThread || (items == 1 && has_batch)))
        return {};
      auto split = SplitWithin(work, items, costs_.max_item_cost(items, work.drops_zeros));
      if (split || items == 1) return split;
    }
  }

  const Graph& graph_;
  const CostModel& costs_;
  Shape batch_;
  std::vector<int64_t> fine_items_;  // of the node that makes each value; 0 if not split finely
};

using Splits = std::vector<absl::StatusOr<SplitNode>>;

// About the instructions that the regions run.
int64_t CostInLanes(const Graph& graph, const Splits& splits, const CostModel& costs) {
  std::vector<int64_t> items(graph.values.size());  // of the node that makes each value
  int64_t cost = 0;
  for (size_t n = 0; n < splits.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (node.op->aliases_input) items[node.outputs[0]] = items[node.inputs[0]];
    if (!splits[n].ok()) continue;
    const SplitNode& split = *splits[n];
    // One item has its own numbers in the lanes, which about halves its instructions.
    constexpr int kFewestLanes = 4;
    cost += split.items == 1
                ? CostOfItem(split) / 2
                : CostOfItem(split) * ((split.items + kFewestLanes - 1) / kFewestLanes);
    for (size_t i = 0; i < split.maps.size(); ++i) {
      int64_t& source = items[split.work.operands[i].value];
      if (source == 0 || (source == split.items && split.maps[i].is_dense())) continue;
      cost += costs.cost_of_crossing;
      source = 0;
    }
    for (const ValueId output : node.outputs) items[output] = split.items;
  }
  return cost;
}

}  // namespace

std::optional<SplitNode> SplitInto(const NodeWork& work, int64_t items) {
  SplitNode split{work, {}, items};
  Shape& outer = split.work.outer;
  size_t axes = 0;
  for (int64_t rest = items; rest > 1; ++axes) {
    if (axes == outer.size()) return {};
    const int64_t taken = std::min(rest, outer[axes]);
    if (rest % taken != 0 || outer[axes] % taken != 0) return {};
    outer[axes] /= taken;
    rest /= taken;
  }
  for (NodeWork::Operand& operand : split.work.operands) {
    ItemMap& map = split.maps.emplace_back();
    map.stride = operand.stride;
    if (items > 1) map.terms.clear();
    int64_t stride = 1;
    for (int64_t divisor = 1, axis = std::ssize(outer); axis-- > 0;) {
      const int64_t taken = work.outer[axis] / outer[axis];
      const int64_t next = divisor * taken;
      if (taken > 1 && operand.outer[axis] > 1) {
        // ⌊item / divisor⌋ mod taken
        map.terms[divisor] += stride;
        map.terms[next] -= stride *= taken;
        operand.outer[axis] = outer[axis];
      }
      divisor = next;
    }
    std::erase_if(map.terms, [&](auto term) {
      return term.second == 0 || (items > 1 && term.first == items);
    });
  }
  return split;
}

std::vector<absl::StatusOr<SplitNode>> SplitNodes(const Graph& graph, const CostModel& costs) {
  std::vector<absl::StatusOr<NodeWork>> work;
  work.reserve(graph.nodes.size());
  // A loop or a branch finds its own items, whatever the batch.
  std::map<const Node*, absl::StatusOr<SplitNode>> of_control_flow;
  for (const Node& node : graph.nodes) {
    work.push_back(WorkOf(graph, node, costs.device));
    if (node.op->control != nullptr && costs.max_loop_instructions > 0)
      of_control_flow[&node] = SplitControlFlow(graph, node, costs);
  }
  const auto split_by = [&](const Shape& batch) {
    Splitter splitter(graph, costs, batch);
    Splits splits;
    splits.reserve(work.size());
    for (const Node& node : graph.nodes) {
      splits.push_back(of_control_flow.contains(&node) ? of_control_flow.at(&node)
                                                       : splitter.Split(node, work[splits.size()]));
    }
    return splits;
  };
  // What looks like a small batch may be the columns of a Jacobian, or the rows of one matrix.
  constexpr int64_t kMaxSmallBatch = 32;
  const Shape batch = MainBatch(graph).sizes;
  Splits splits = split_by(batch);
  if (costs.cost_of_crossing == 0 || Product(batch) <= 1 || Product(batch) > kMaxSmallBatch)
    return splits;
  Splits as_one = split_by({});
  const auto fusible = [](const Splits& all) {
    return std::ranges::count_if(all, [](const auto& split) { return split.ok(); });
  };
  if (fusible(as_one) >= fusible(splits) &&
      CostInLanes(graph, as_one, costs) <= CostInLanes(graph, splits, costs))
    return as_one;
  return splits;
}

}  // namespace cofactor::fusion
