#include "cofactor/ops/fusion/cuda/block_work.h"

#include <bit>
#include <ranges>

#include "cofactor/ops/batch.h"

namespace cofactor::fusion {
namespace {

constexpr int kMaxThreadOrder = 8;

// A product with fewer multiplications is written out row by row, and then shares its step with its
// neighbours. Above this order that would take a second to compile.
constexpr int kMinTiledMultiplications = 2048;
constexpr int kMaxUnrolledOrder = 24;
constexpr int kMaxProductOrder = 64;
constexpr size_t kBytesOfLargestMatrices = 10 << 10;  // in one block
constexpr size_t kMaxThreadBytes = 1600;
// Limits for the part of a value that one row has, and for one item.
constexpr int64_t kMaxRowElements = 8192;
constexpr int64_t kMaxItemCost = 1024;
constexpr int64_t kMaxItemResults = 128;

int64_t ElementsOf(const Graph& graph, ValueId id) { return Product(KnownShapeOf(graph, id)); }

// Whether a node's matrices, of these many elements in all, would crowd a thread's registers.
bool CrowdsRegisters(DType dtype, int64_t elements) {
  return elements * SizeOf(dtype) > kMaxThreadBytes;
}

// The order of a product of two batches of matrices, if they are too large for a thread and fit a
// block.
std::optional<int> OrderOfLargeProduct(const Graph& graph, const Node& node, const NodeWork& work) {
  if (work.kind != MatrixWork::kProduct || node.inputs.size() != 2) return {};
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

// A long product with a narrow result, such as Jᵀ·J or J·G, streams through the registers of one
// thread.
bool CallsForBlock(const Graph& graph, const Node& node, const NodeWork& work) {
  const std::optional<int> order = OrderOfLargeProduct(graph, node, work);
  const Shape result = KnownShapeOf(graph, node.outputs[0]);
  return order && (order <= kMaxUnrolledOrder ||
                   (work.routine && std::min(result.end()[-2], result.back()) > kMaxThreadOrder));
}

bool IsTiled(const Graph& graph, const Node& node, const NodeWork& work, int64_t rows) {
  return work.kind == MatrixWork::kProduct && work.routine &&
         Product(BatchOf(KnownShapeOf(graph, node.outputs[0]))) == rows &&
         Product(work.outer) / rows * work.cost >= kMinTiledMultiplications &&
         OrderOfLargeProduct(graph, node, work);
}

// None if a row would read part of another's, or too much.
std::optional<std::vector<bool>> CutInputs(const Graph& graph, const Node& node, NodeWork work,
                                           int64_t rows) {
  if (work.operands.empty() ||
      Product(work.outer) / std::exchange(work.operands[0].stride, 1) % rows != 0)
    return {};
  const std::optional<SplitNode> split = SplitInto(work, rows);
  if (!split) return {};
  std::map<ValueId, bool> is_cut;
  for (size_t i = 0; i < split->maps.size(); ++i) {
    const ValueId value = work.operands[i].value;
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
int64_t ItemsOfRow(const NodeWork& work, BlockBatch batch) {
  int64_t items = Product(work.outer) / batch.rows;
  if (work.operands[0].stride > 1) return items;
  int64_t cost = work.cost;
  for (const int64_t size : std::views::reverse(work.outer)) {
    cost *= size;
    if (items % size != 0 || items / size < batch.order || cost > kMaxItemResults) break;
    items /= size;
  }
  return items;
}

}  // namespace

std::optional<BlockBatch> FindBlockBatch(const Graph& graph, const CostModel& costs) {
  std::optional<BlockBatch> of_routines;
  std::optional<BlockBatch> of_products;
  std::map<int64_t, size_t> largest_bytes;  // of a matrix in a tiled product, by the batch
  for (const Node& node : graph.nodes) {
    if (node.op->aliases_input && !KeepsNumbers(graph, node)) return {};
    const std::optional<NodeBatch> batch = BatchOfNode(graph, node);
    if (!batch || batch->work == MatrixWork::kNone) continue;
    const absl::StatusOr<NodeWork> work = WorkOf(graph, node, DeviceKind::kCuda);
    if (!work.ok()) continue;
    const auto keep_largest = [&](std::optional<BlockBatch>& found, int order) {
      if (!found || order > found->order)
        found = {Product(BatchOf(KnownShapeOf(graph, node.inputs[0]))), order};
    };
    if (CallsForBlock(graph, node, *work))
      keep_largest(of_products, *OrderOfLargeProduct(graph, node, *work));
    if (const int64_t rows = Product(batch->sizes); IsTiled(graph, node, *work, rows)) {
      for (const ValueId id : {node.inputs[0], node.inputs[1], node.outputs[0]}) {
        largest_bytes[rows] =
            std::max(largest_bytes[rows], ElementsOf(graph, id) / rows * SizeOf(work->precision));
      }
    }
    const std::optional<GroupRoutine>& routine = work->routine;
    if (!routine || routine->order <= kMaxThreadOrder) continue;
    if (CrowdsRegisters(work->precision, routine->elements) ||
        work->cost > costs.max_item_cost(Product(batch->sizes), true))
      keep_largest(of_routines, routine->order);
  }
  std::optional<BlockBatch> found = of_routines ? of_routines : of_products;
  if (found && largest_bytes.contains(found->rows)) {
    found->max_rows_per_block = static_cast<int>(
        std::bit_floor(std::max<size_t>(kBytesOfLargestMatrices / largest_bytes[found->rows], 1)));
  }
  return found;
}

std::optional<BlockWork> BlockWorkOf(const Graph& graph, const Node& node, BlockBatch batch) {
  const auto work = WorkOf(graph, node, DeviceKind::kCuda, Parts::kColumnsIfPossible);
  if (!work.ok() || work->has_loop) return {};
  const int64_t results = ElementsOf(graph, node.outputs[0]);
  if (results > batch.rows * kMaxRowElements) return {};
  const std::optional<std::vector<bool>> cut = CutInputs(graph, node, *work, batch.rows);
  if (!cut) return {};
  if (IsTiled(graph, node, *work, batch.rows))
    return BlockWork{*cut, *work->routine, CallsForBlock(graph, node, *work)};
  if (const std::optional<GroupRoutine>& routine = work->routine;
      routine && routine->order > 0 &&
      (routine->order > kMaxThreadOrder || work->cost > kMaxItemCost) &&
      routine->order <= batch.lanes() && Product(work->outer) == batch.rows)
    return BlockWork{*cut, *routine, true};
  const int64_t items = batch.rows * ItemsOfRow(*work, batch);
  std::optional<SplitNode> split = SplitInto(*work, items);
  if (!split || work->cost > kMaxItemCost || results > items * kMaxItemResults) return {};
  return BlockWork{*cut, *std::move(split), CallsForBlock(graph, node, *work)};
}

}  // namespace cofactor::fusion
