#include "cofactor/ops/fusion/partition/split.h"

#include "cofactor/ops/batch.h"

namespace cofactor::fusion {
namespace {

// The batch of the largest factorisation, or else of the largest product, or else the first axis of
// the largest input.
Shape MainBatch(const Graph& graph) {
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
  return std::get<Shape>(best);
}

class Splitter {
 public:
  Splitter(const Graph& graph, const SplitRules& rules)
      : graph_(graph), rules_(rules), batch_(MainBatch(graph)), fine_items_(graph.values.size()) {}

  // Takes the nodes in order.
  std::optional<SplitNode> Split(const Node& node) {
    if (node.op->aliases_input) fine_items_[node.outputs[0]] = fine_items_[node.inputs[0]];
    if (node.op->aliases_input || node.outputs.empty()) return {};
    const std::optional<DType> precision = PrecisionOf(graph_, node);
    const std::optional<NodeForm> form = precision ? FormOf(graph_, node) : std::nullopt;
    if (!form || (form->fills_vectors && !rules_.compiled)) return {};
    const auto finely = [&](int64_t items) {
      std::optional<SplitNode> split = items > 1 && items <= kMaxMappedItems
                                           ? SplitWithin(*form, items, *precision, kMaxFineCost)
                                           : std::nullopt;
      if (split) fine_items_[node.outputs[0]] = items;
      return split;
    };
    for (const NodeForm::Operand& operand : form->operands) {
      if (auto split = finely(fine_items_[operand.value])) return split;
    }
    if (auto split = ByBatch(node, *form, *precision)) return split;
    return rules_.compiled ? finely(FineItems(*form)) : std::nullopt;
  }

 private:
  static constexpr int64_t kMaxFineCost = 64;
  static constexpr int64_t kMaxMappedItems = INT32_MAX;
  // A thread with more would keep little of it in registers, and take long to compile.
  static constexpr int64_t kMaxElementsOfThread = 512;

  // An item keeps the last axes if they are short, or else four elements.
  static int64_t FineItems(const NodeForm& form) {
    Shape outer = form.outer;
    int64_t cost = form.cost;
    for (; !outer.empty() && cost * outer.back() <= 32; outer.pop_back()) cost *= outer.back();
    return Product(outer) / (cost == 1 && !outer.empty() && outer.back() % 4 == 0 ? 4 : 1);
  }

  std::optional<SplitNode> SplitWithin(const NodeForm& form, int64_t items, DType precision,
                                       int64_t max_cost) const {
    std::optional<SplitNode> split = SplitInto(form, items, precision);
    if (!split || form.cost > max_cost / Product(split->form.outer)) return {};
    const bool plain = std::ranges::all_of(
        split->maps, [](const ItemMap& map) { return map.is_dense() || map.is_uniform(); });
    return plain || (rules_.compiled && items <= kMaxMappedItems) ? split : std::nullopt;
  }

  // By the main batch, or else by less and less of it.
  std::optional<SplitNode> ByBatch(const Node& node, const NodeForm& form, DType precision) const {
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
      if (rules_.compiled && (elements > items * kMaxElementsOfThread || (items == 1 && has_batch)))
        return {};
      auto split = SplitWithin(form, items, precision, rules_.max_cost(items));
      if (split || items == 1) return split;
    }
  }

  const Graph& graph_;
  const SplitRules& rules_;
  Shape batch_;
  std::vector<int64_t> fine_items_;  // of the node that makes each value; 0 if not split finely
};

}  // namespace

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

std::optional<NodeForm> FormOf(const Graph& graph, const Node& node) {
  for (const auto form_of :
       {ElementwiseForm, MovementForm, ReductionForm, ProductForm, FactorisationForm}) {
    if (std::optional<NodeForm> form = form_of(graph, node)) return form;
  }
  return {};
}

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
    ItemMap& map = split.maps.emplace_back();
    map.stride = operand.stride;
    if (items > 1) map.terms.clear();
    int64_t stride = 1;
    for (int64_t divisor = 1, axis = std::ssize(outer); axis-- > 0;) {
      const int64_t taken = form.outer[axis] / outer[axis];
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

std::vector<std::optional<SplitNode>> SplitNodes(const Graph& graph, const SplitRules& rules) {
  Splitter splitter(graph, rules);
  std::vector<std::optional<SplitNode>> splits;
  splits.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) splits.push_back(splitter.Split(node));
  return splits;
}

}  // namespace cofactor::fusion
