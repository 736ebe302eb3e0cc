#include "cofactor/ops/fusion/ir/recorder.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/runtime/graph/builder.h"
#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/graph/simplify.h"

namespace cofactor {
namespace {

// The `count` axes of a Slice or Pad.
std::vector<int> ListedAxes(const NodeView& view, size_t count) {
  return *AxesOrFirst(view.has(3) ? std::optional(view.ints(3)) : std::nullopt, count,
                      view.rank(0));
}

void CopyItem(const ItemInputs& in, std::vector<ScalarIds>& out) {
  out[0].insert(out[0].end(), in[0].begin(), in[0].end());
}

// For each element of an item of the output, which element of the inputs' items it is, counting
// from 1; or 0 for the zero of a Pad. `items` has no shape for an input that says where to move.
// None if the node would fail.
std::optional<Tensor> FindSources(const NodeView& view,
                                  const std::vector<std::optional<Shape>>& items) {
  GraphBuilder builder;
  Node node = view.node();
  int next = 1;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!view.has(i)) continue;
    absl::StatusOr<Tensor> tensor = view.input(i).constant;
    if (items[i]) {
      tensor = Tensor::Allocate(kInt32, *items[i]);
      for (int& element : tensor.ok() ? tensor->values<int>() : std::span<int>()) element = next++;
    }
    node.inputs[i] = builder.Constant(tensor).id();
  }
  const ValueInfo output = builder.Add(node)[0].info();
  if (!builder.status().ok()) return {};
  const auto folded = Fold(builder.graph(), builder.graph().nodes[0], {output});
  return folded.ok() ? std::optional(folded->front()) : std::nullopt;
}

}  // namespace

ItemRanks ConcatBatch(const NodeView& view) {
  return LeadingAxes(view, view.axis(), view.num_inputs());
}

ItemRanks PadBatch(const NodeView& view) {
  const Shape pads = view.ints(1);
  const std::vector<int> axes = ListedAxes(view, pads.size() / 2);
  int first = view.rank(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (pads[i] != 0 || pads[i + axes.size()] != 0) first = std::min(first, axes[i]);
  }
  return LeadingAxes(view, first);
}

ItemRanks SliceBatch(const NodeView& view) {
  int first = view.rank(0);
  for (const int axis : ListedAxes(view, view.ints(1).size())) first = std::min(first, axis);
  return LeadingAxes(view, first);
}

ItemRanks TransposeBatch(const NodeView& view) {
  const std::vector<int> permutation = *PermutationOf(view.node(), view.rank(0));
  int first = 0;
  while (first < view.rank(0) && permutation[first] == first) ++first;
  return LeadingAxes(view, first);
}

std::optional<ItemWork> MovementWork(const NodeView& view) {
  constexpr int64_t kMaxElements = 1 << 14;
  const OpDef& op = *view.node().op;
  const ItemRanks ranks = *op.batch_rule(view);
  const Shape result = view.output_shape();
  const size_t batch_rank = result.size() - ranks.output;
  int64_t cost = Product(std::span(result).subspan(batch_rank));
  std::vector<std::optional<Shape>> items(view.num_inputs());
  for (size_t i = 0; i < items.size(); ++i) {
    if (!view.has(i)) continue;
    if (!op.input(i).types.empty()) {
      if (!view.input(i).constant.defined()) return {};
      continue;
    }
    Shape& item = items[i].emplace(view.shape(i));
    std::fill_n(item.begin(), std::min(batch_rank, item.size()), 1);
    cost = std::max(cost, Product(item));
  }
  if (cost > kMaxElements || view.dtype() == kInt32) return {};
  const std::optional<Tensor> sources = FindSources(view, items);
  if (!sources) return {};
  const auto record = [sources, parts = int64_t{fusion::PartsIn(view.dtype())}](
                          const ItemInputs& in, std::vector<ScalarIds>& out) {
    ScalarIds all(parts, fusion::Recorder::Current().Constant(0));
    for (const auto item : in) all.insert(all.end(), item.begin(), item.end());
    for (const int source : sources->values<int>())
      out[0].insert(out[0].end(), all.begin() + source * parts, all.begin() + (source + 1) * parts);
  };
  return ItemWork{{record, cost}};
}

std::optional<ItemWork> ExpandWork(const NodeView& view) {
  return view.dtype() == kInt32 ? std::nullopt : std::optional(ItemWork{{CopyItem}});
}

std::optional<ItemWork> TransposeWork(const NodeView& view) {
  std::optional<ItemWork> work = MovementWork(view);
  if (work && TransposeBatch(view).output == 2 && kFloatTypes.Has(view.dtype())) {
    const Shape a = view.shape(0);
    work->by_columns = {.record = CopyItem, .cost = a.end()[-2], .parts = a.back()};
  }
  return work;
}

}  // namespace cofactor
