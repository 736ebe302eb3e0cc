#include "cofactor/ops/fusion/split.h"

#include "cofactor/ops/batch.h"

namespace cofactor::fusion {
namespace {

// None if the tensors that a kernel would get are empty, or of types that no region holds together.
std::optional<DType> PrecisionOf(const Graph& graph, const Node& node) {
  DType precision = kNoType;
  for (size_t i = 0; i < node.inputs.size() + node.outputs.size(); ++i) {
    const bool is_input = i < node.inputs.size();
    const ValueId id = is_input ? node.inputs[i] : node.outputs[i - node.inputs.size()];
    if (id == kNoValue ||
        (is_input && node.op->input(i).types.Has(kInt64) && graph[id].constant.defined()))
      continue;
    const DType dtype = RealTypeOf(graph[id].type.dtype);
    const std::optional<Shape> shape = graph[id].type.shape();
    if (!shape || Product(*shape) == 0) return {};
    if (dtype == kBool || dtype == kInt32) continue;
    if ((dtype != kFloat32 && dtype != kFloat64) || (precision != kNoType && precision != dtype))
      return {};
    precision = dtype;
  }
  return precision;
}

// The batch of the largest factorisation, or else of the largest product, or else the first axis of
// the largest input; and then less and less of it.
std::vector<int64_t> ItemCounts(const Graph& graph) {
  std::tuple<int, int64_t, Shape> best;
  for (const GraphInput& input : graph.inputs) {
    const Shape shape = KnownShapeOf(graph, input.value);
    if (!shape.empty()) best = std::max(best, {0, Product(shape), Shape{shape[0]}});
  }
  for (const Node& node : graph.nodes) {
    const bool factorises = node.op->domain == kLinalgDomain && node.op->inputs[0].name == "A";
    if (!factorises && !node.op->name.ends_with("MatMul")) continue;
    const Shape shape =
        graph[factorises ? node.inputs[0] : node.outputs[0]].type.shape().value_or(Shape());
    if (Product(BatchOf(shape)) > 1)
      best = std::max(best, {factorises ? 2 : 1, Product(shape), BatchOf(shape)});
  }
  std::vector<int64_t> counts;
  for (Shape batch = std::get<Shape>(best); Product(batch) > 1; batch.pop_back())
    counts.push_back(Product(batch));
  counts.push_back(1);
  return counts;
}

// The items take the outer axes in turn, and perhaps only part of the last.
std::optional<SplitNode> SplitInto(const NodeForm& form, int64_t items, DType precision) {
  SplitNode split{form, {}, items, precision};
  Shape& outer = split.form.outer;
  size_t axes = 0;
  for (int64_t rest = items; rest > 1; ++axes) {
    if (axes == outer.size()) return {};
    const int64_t taken = std::min(rest, outer[axes]);
    if (rest % taken != 0 || outer[axes] % taken != 0) return {};
    outer[axes] /= taken;
    rest /= taken;
  }
  for (NodeForm::Operand& operand : split.form.operands) {
    const auto leading = std::span(operand.outer).first(axes);
    split.uniform.push_back(items > 1 && Product(leading) == 1);
    if (split.uniform.back()) continue;
    if (!std::ranges::equal(leading, std::span(form.outer).first(axes))) return {};
    std::copy_n(outer.begin(), axes, leading.begin());
  }
  return split;
}

}  // namespace

std::vector<std::optional<SplitNode>> SplitNodes(const Graph& graph, CostLimit limit) {
  const std::vector<int64_t> counts = ItemCounts(graph);
  std::vector<std::optional<SplitNode>> splits(graph.nodes.size());
  for (size_t n = 0; n < splits.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (node.op->aliases_input || node.outputs.empty()) continue;
    const std::optional<DType> precision = PrecisionOf(graph, node);
    if (!precision) continue;
    std::optional<NodeForm> form;
    for (const auto form_of :
         {ElementwiseForm, MovementForm, ReductionForm, ProductForm, FactorisationForm}) {
      if (!form) form = form_of(graph, node);
    }
    for (size_t i = 0; form && !splits[n] && i < counts.size(); ++i) {
      splits[n] = SplitInto(*form, counts[i], *precision);
      if (splits[n] && form->cost > limit(counts[i]) / Product(splits[n]->form.outer))
        splits[n].reset();
    }
  }
  return splits;
}

}  // namespace cofactor::fusion
