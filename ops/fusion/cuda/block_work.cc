#include "cofactor/ops/fusion/cuda/block_work.h"

#include <ranges>

#include "cofactor/ops/batch.h"
#include "cofactor/ops/linalg/elimination/lu_kernel.h"
#include "cofactor/ops/matmul/kernel.h"

namespace cofactor::fusion {
namespace {

constexpr int kMaxThreadOrder = 8;
constexpr int kMaxGroupOrder = 32;
constexpr int kMaxProductOrder = 24;  // above it, each takes a second to compile
constexpr size_t kMaxThreadBytes = 1600;
// Limits for the part of a value that one row has, and for one item.
constexpr int64_t kMaxRowElements = 8192;
constexpr int64_t kMaxItemCost = 1024;
constexpr int64_t kMaxItemResults = 128;

int64_t ElementsOf(const Graph& graph, ValueId id) { return Product(KnownShapeOf(graph, id)); }

std::optional<GroupWork> GroupWorkOf(const Graph& graph, const Node& node) {
  const std::optional<LuTask> task = LuTaskOf(node.op->name);
  if (!task || *task == LuTask::kCofactor || !kFloatTypes.Has(graph.ElementType(node)) ||
      !PrecisionOf(graph, node))
    return {};
  const Shape a = KnownShapeOf(graph, node.inputs[0]);
  const LuOptions options = LuOptionsOf(node, *task);
  const int64_t n = a.back();
  const Shape b = KnownShapeOf(graph, node.inputs.back());
  const int64_t k = HasRightHandSide(*task) ? b.end()[options.rhs_transposed ? -2 : -1] : 0;
  if (a.end()[-2] != n || n > kMaxGroupOrder || k > kMaxGroupOrder) return {};
  return GroupWork{
      node.op->name, graph.ElementType(node), static_cast<int>(n), static_cast<int>(k), options,
      node.check};
}

// Whether a node's matrices, of these many elements in all, would crowd a thread's registers.
bool CrowdsRegisters(DType dtype, int64_t elements) {
  return elements * SizeOf(dtype) > kMaxThreadBytes;
}

// The order of a product of two batches of matrices, if they are too large for a thread and fit a
// block.
std::optional<int> OrderOfLargeProduct(const Graph& graph, const Node& node) {
  if (std::ranges::count(kProductOps, node.op->name) == 0 || !PrecisionOf(graph, node)) return {};
  const Shape batch = BatchOf(KnownShapeOf(graph, node.outputs[0]));
  int64_t order = 0;
  int64_t elements = 0;
  for (const ValueId id : {node.inputs[0], node.inputs[1], node.outputs[0]}) {
    const Shape shape = KnownShapeOf(graph, id);
    if (shape.size() < 2 || BatchOf(shape) != batch || graph[id].constant.defined() ||
        std::min(shape.end()[-2], shape.back()) < 2)
      return {};
    order = std::max({order, shape.end()[-2], shape.back()});
    elements += shape.end()[-2] * shape.back();
  }
  if (order > kMaxProductOrder || !CrowdsRegisters(graph.ElementType(node), elements)) return {};
  return static_cast<int>(order);
}

// None if a row would read part of another's, or too much.
std::optional<std::vector<bool>> CutInputs(const Graph& graph, const Node& node, NodeForm form,
                                           int64_t rows) {
  if (Product(form.outer) / std::exchange(form.operands[0].stride, 1) % rows != 0) return {};
  const std::optional<SplitNode> split = SplitInto(form, rows, kNoType);
  if (!split) return {};
  std::map<ValueId, bool> is_cut;
  for (size_t i = 0; i < split->maps.size(); ++i) {
    const ValueId value = form.operands[i].value;
    const bool cut = split->maps[i].is_dense();
    if ((!cut && !split->maps[i].is_uniform()) ||
        is_cut.try_emplace(value, cut).first->second != cut ||
        ElementsOf(graph, value) > (cut ? rows : 1) * kMaxRowElements)
      return {};
  }
  std::vector<bool> cut;
  cut.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) cut.push_back(is_cut[input]);
  return cut;
}

// An item keeps the last axes while that leaves one for each row of a matrix.
int64_t ItemsOfRow(const NodeForm& form, BlockBatch batch) {
  int64_t items = Product(form.outer) / batch.rows;
  if (form.operands[0].stride > 1) return items;
  int64_t cost = form.cost;
  for (const int64_t size : std::views::reverse(form.outer)) {
    cost *= size;
    if (items % size != 0 || items / size < batch.order || cost > kMaxItemResults) break;
    items /= size;
  }
  return items;
}

}  // namespace

std::optional<BlockBatch> FindBlockBatch(const Graph& graph, const SplitRules& thread_rules) {
  std::optional<BlockBatch> of_groups;
  std::optional<BlockBatch> of_products;
  std::vector<std::optional<SplitNode>> in_threads;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.op->aliases_input && !KeepsNumbers(graph, node)) return {};
    const auto keep_largest = [&](std::optional<BlockBatch>& found, int order) {
      if (!found || order > found->order)
        found = {Product(BatchOf(KnownShapeOf(graph, node.inputs[0]))), order};
    };
    if (const auto order = OrderOfLargeProduct(graph, node)) keep_largest(of_products, *order);
    const std::optional<GroupWork> group = GroupWorkOf(graph, node);
    if (!group || group->n <= kMaxThreadOrder) continue;
    if (in_threads.empty()) in_threads = SplitNodes(graph, thread_rules);
    if (!in_threads[i] || CrowdsRegisters(group->dtype, int64_t{group->n} * (group->n + 2 * group->k)))
      keep_largest(of_groups, group->n);
  }
  return of_groups ? of_groups : of_products;
}

std::optional<BlockWork> BlockWorkOf(const Graph& graph, const Node& node, BlockBatch batch) {
  const std::optional<DType> precision = PrecisionOf(graph, node);
  if (!precision || node.outputs.empty()) return {};
  std::optional<NodeForm> form;
  for (const auto form_of : {TransposeByColumns, ReductionByColumns, ProductByColumns, FormOf}) {
    if (!form) form = form_of(graph, node);
  }
  const int64_t results = ElementsOf(graph, node.outputs[0]);
  if (!form || results > batch.rows * kMaxRowElements) return {};
  const std::optional<std::vector<bool>> cut = CutInputs(graph, node, *form, batch.rows);
  if (!cut) return {};
  if (const std::optional<GroupWork> group = GroupWorkOf(graph, node);
      group && (group->n > kMaxThreadOrder || form->cost > kMaxItemCost) &&
      group->n <= batch.lanes() && Product(form->outer) == batch.rows)
    return BlockWork{*cut, *group, true};
  const int64_t items = batch.rows * ItemsOfRow(*form, batch);
  std::optional<SplitNode> split = SplitInto(*form, items, *precision);
  if (!split || form->cost > kMaxItemCost || results > items * kMaxItemResults) return {};
  return BlockWork{*cut, *std::move(split), OrderOfLargeProduct(graph, node).has_value()};
}

}  // namespace cofactor::fusion
