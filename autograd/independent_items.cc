// Follows one axis of the inputs through a graph, to prove that no node mixes the positions along
// it. Only paths that a derivative takes count.
#include "absl/container/flat_hash_map.h"
#include "cofactor/autograd/passes.h"
#include "cofactor/ops/batch.h"
#include "cofactor/ops/control/loop_inputs.h"
#include "cofactor/ops/matmul/einsum.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/geometry.h"

namespace cofactor {
namespace {

// Where a value has the items. A reshape may have merged other axes into theirs.
struct Place {
  bool is_mixed() const { return !mixed_by.empty(); }
  bool is_merged() const { return !before.empty() || !after.empty(); }
  std::string Key() const {
    return absl::StrCat(axis, ToString(before), ToString(after), is_mixed());
  }

  int axis = 0;
  Dims before = {};
  Dims after = {};
  Dim count = {};             // of the items, if they are merged
  std::string mixed_by = {};  // the node, if they are mixed
};

using Places = std::vector<std::optional<Place>>;  // none for a value that does not vary

// The factors of a product that remain without `divisors`, in a fixed order; none unless they are
// certain to divide it.
std::optional<Dims> Quotient(const Dims& factors, const Dims& divisors) {
  Dims open;
  int64_t known = 1;
  for (const Dim& factor : factors)
    factor.size ? void(known *= *factor.size) : open.push_back(factor);
  for (const Dim& divisor : divisors) {
    const auto twin = std::ranges::find_if(open, [&](const Dim& d) { return d.SameAs(divisor); });
    if (twin != open.end()) {
      open.erase(twin);
    } else if (divisor.size && (known == 0 || (divisor.size != 0 && known % *divisor.size == 0))) {
      known /= std::max<int64_t>(*divisor.size, 1);
    } else {
      return {};
    }
  }
  std::ranges::sort(open, {}, &Dim::name);
  if (known > 1) open.emplace_back(known);
  return open;
}

std::optional<Place> AfterReshape(const Place& place, const Dims& from, const Dims& to) {
  const Dims before = Dims(from.begin(), from.begin() + place.axis) + place.before;
  const Dims after = place.after + Dims(from.begin() + place.axis + 1, from.end());
  const Dim count = place.is_merged() ? place.count : from[place.axis];
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    const auto outer = Quotient(before, {to.begin(), to.begin() + axis});
    const auto inner = Quotient(after, {to.begin() + axis + 1, to.end()});
    // One side is enough if the axis has just the items.
    if (((outer && outer->empty()) || (inner && inner->empty())) && to[axis].SameAs(count))
      return Place{axis};
    if (outer && inner) return Place{axis, *outer, *inner, count};
  }
  return {};
}

// Each of these says which axis of the outputs an axis of input i becomes, or none if the node
// mixes along it.
using Axis = std::optional<int>;
using AxisRule = Axis (*)(const NodeView& view, size_t i, int axis);

std::optional<Shape> KnownList(const NodeView& view, size_t i) {
  if (!view.has(i)) return Shape();
  return view.input(i).elements ? KnownShape(*view.input(i).elements) : std::nullopt;
}

Axis FromTheEnd(const NodeView& view, size_t i, int axis) {
  const int moved = axis + view.output_rank() - view.rank(i);
  return moved >= 0 && view.output_shape()[moved] != 1 ? Axis(moved) : std::nullopt;
}

Axis ByBatchRule(const NodeView& view, size_t i, int axis) {
  const auto ranks = CanAskBatchRule(view) ? view.node().op->batch_rule(view) : std::nullopt;
  if (!ranks || ranks->inputs.empty() || axis >= view.rank(i) - ranks->input(i)) return {};
  return axis + (view.output_rank() - ranks->output) - (view.rank(i) - ranks->input(i));
}

Axis UnlessAlongIt(const NodeView& view, size_t /*i*/, int axis) {
  return axis == view.axis() ? std::nullopt : Axis(axis);
}

Axis OfTranspose(const NodeView& view, size_t /*i*/, int axis) {
  const std::vector<int> permutation = *PermutationOf(view.node(), view.rank(0));
  return std::ranges::find(permutation, axis) - permutation.begin();
}

Axis OfReduction(const NodeView& view, size_t /*i*/, int axis) {
  const std::optional<Shape> listed = KnownList(view, 1);
  if (!listed) return {};
  const std::vector<int> axes = *ReducedAxes(view.node(), *listed, view.rank(0));
  if (std::ranges::count(axes, axis) > 0) return {};
  return view.node().Flag("keepdims")
             ? axis
             : axis - (std::ranges::lower_bound(axes, axis) - axes.begin());
}

Axis OfCumulation(const NodeView& view, size_t /*i*/, int axis) {
  const std::optional<Shape> along = KnownList(view, 1);
  return along && *NormalizeAxis(along->front(), view.rank(0)) != axis ? Axis(axis) : std::nullopt;
}

Axis OfSliceOrPad(const NodeView& view, size_t i, int axis) {
  const bool is_pad = view.node().op->name == "Pad";
  const std::optional<Shape> listed = KnownList(view, 3);
  const int64_t entries = Product(view.shape(1)) / (is_pad ? 2 : 1);
  if (i != 0 || !listed || entries < 0) return {};
  const auto axes = AxesOrFirst(view.has(3) ? listed : std::nullopt, entries, view.rank(0));
  if (!axes.ok()) return {};
  const int64_t entry = std::ranges::find(*axes, axis) - axes->begin();
  if (entry == std::ssize(*axes)) return axis;
  const auto has = [&](size_t input, int64_t position, int64_t value) {
    return !view.has(input) ||
           (view.input(input).elements && (*view.input(input).elements)[position].size == value);
  };
  const bool keeps_size = (*view.output().type.dims)[axis].SameAs((*view.input(0).type.dims)[axis]);
  return keeps_size && (is_pad ? has(1, entry, 0) : has(4, entry, 1)) ? Axis(axis) : std::nullopt;
}

Axis OfGather(const NodeView& view, size_t i, int axis) {
  return axis > view.axis() ? axis + view.rank(1) - 1 : UnlessAlongIt(view, i, axis);
}

// Of GatherND and ScatterND, whose indices leave the last axes whole.
Axis OfSlices(const NodeView& view, size_t i, int axis) {
  const bool gathers = view.node().op->name == "GatherND";
  const int64_t batch = gathers ? view.node().Int("batch_dims") : 0;
  const int64_t depth = view.shape(1).back();
  if (axis < batch) return axis;
  const bool is_whole = depth >= 0 && view.rank(i) - axis <= view.rank(0) - batch - depth;
  return is_whole ? FromTheEnd(view, i, axis) : std::nullopt;
}

Axis OfProduct(const NodeView& view, size_t i, int axis) {
  int from_end = view.rank(i) - axis;
  if (from_end <= 2 && IsTransposed(view.node(), i)) from_end = 3 - from_end;
  if (view.rank(i) == 1 || from_end == (i == 0 ? 1 : 2)) return {};
  const bool loses_an_axis = view.rank(1 - i) == 1 && from_end > 1;
  return view.output_rank() - from_end + (loses_an_axis ? 1 : 0);
}

Axis OfEinsum(const NodeView& view, size_t i, int axis) {
  std::vector<int> ranks(view.num_inputs());
  for (size_t input = 0; input < ranks.size(); ++input) ranks[input] = view.rank(input);
  const auto equation = *EinsumEquation::Parse(view.node().Get<std::string>("equation"), ranks);
  const size_t found = equation.output.find(equation.inputs[i][axis]);
  return found == std::string::npos ? std::nullopt : Axis(found);
}

// Each right-hand side is solved for by itself.
Axis OfSolution(const NodeView& view, size_t i, int axis) {
  const Node& node = view.node();
  const int sides = node.attributes.contains("left") && !node.Flag("left") ? 2 : 1;
  const bool is_side = node.op->input(i).name == "B" && view.rank(i) - axis == sides;
  return (is_side ? FromTheEnd : ByBatchRule)(view, i, axis);
}

Axis BeforeTheWindows(const NodeView& view, size_t /*i*/, int axis) {
  const Node& node = view.node();
  const int64_t slid = node.op->name == "DFT" ? 2 : std::ssize(node.Get<Ints>("strides"));
  return axis < std::min(view.rank(0), view.output_rank()) - slid ? Axis(axis) : std::nullopt;
}

AxisRule RuleFor(const OpDef& op) {
  const std::initializer_list<std::pair<AxisRule, std::vector<std::string_view>>> rules = {
      {FromTheEnd, {"Expand", "SumToShape", "Trilu"}},
      {UnlessAlongIt,
       {"Concat", "GatherElements", "LogSoftmax", "ScatterElements", "Softmax", "TopK"}},
      {OfTranspose, {"Transpose"}},
      {OfCumulation, {"CumProd", "CumSum"}},
      {OfSliceOrPad, {"Pad", "Slice"}},
      {OfGather, {"Gather"}},
      {OfSlices, {"GatherND", "ScatterND"}},
      {OfProduct, {"MatMul", "TransposedMatMul"}},
      {OfEinsum, {"Einsum"}},
      {OfSolution, {"CholeskySolve", "Lstsq", "LuSolve", "Solve", "TriangularSolve"}},
      {BeforeTheWindows, {"DFT", "SumWindows", "Windows"}}};
  for (const auto& [rule, names] : rules) {
    if (std::ranges::count(names, op.name) > 0) return rule;
  }
  return op.attributes.contains("noop_with_empty_axes") ? OfReduction : ByBatchRule;
}

Place Mixed(const Node& node) { return {.mixed_by = node.Describe()}; }

// Returns whether `place` changed.
bool Merge(std::optional<Place>& place, const std::optional<Place>& other, const Node& node) {
  if (!other || (place && (place->is_mixed() || place->Key() == other->Key()))) return false;
  place = !place || other->is_mixed() ? *other : Mixed(node);
  return true;
}

Place PlaceInOutput(const NodeView& view, size_t i, Place place) {
  if (place.is_mixed()) return place;
  for (size_t input = 0; input < view.num_inputs(); ++input) {
    if (view.has(input) && !view.input(input).type.dims) return Mixed(view.node());
  }
  if (!view.output().type.dims) return Mixed(view.node());
  if (view.node().op->aliases_input) {
    const Dims& from = *view.input(i).type.dims;
    const Dims& to = *view.output().type.dims;
    if (view.num_inputs() == 1 || ToString(from) == ToString(to)) {
      const bool keeps_axes = view.node().op->name != "Squeeze" && place.axis < std::ssize(to);
      if (keeps_axes) return place;
    }
    return AfterReshape(place, from, to).value_or(Mixed(view.node()));
  }
  const Axis axis = RuleFor(*view.node().op)(view, i, place.axis);
  place.axis = axis.value_or(0);
  return axis ? place : Mixed(view.node());
}

class ItemTracker {
 public:
  explicit ItemTracker(const Graph& graph) : graph_(graph) {}

  // Follows the nodes from `first_node` on.
  void Run(size_t first_node) {
    for (const Node& node : std::span(graph_.nodes).subspan(first_node)) {
      Places inputs;
      for (const ValueId id : node.inputs) inputs.push_back(Of(id));
      if (node.op->name == "CustomGradient") inputs = {BehindStop(node.inputs[0])};
      if (node.op->input(0).shape_only || node.op->name == "StopGradient" ||
          std::ranges::none_of(inputs, &std::optional<Place>::has_value))
        continue;
      const Places outputs = node.op->control == nullptr ? ThroughNode(node, inputs)
                             : node.op->name == "If"     ? ThroughIf(node, inputs)
                                                         : ThroughLoop(node, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (IsDifferentiable(graph_[node.outputs[i]].type.dtype))
          Merge(places[node.outputs[i]], outputs[i], node);
      }
    }
  }

  std::optional<Place> Of(ValueId id) const {
    const auto found = places.find(id);
    return found == places.end() ? std::nullopt : found->second;
  }

  absl::flat_hash_map<ValueId, std::optional<Place>> places;

 private:
  // A gradient of the user's own is taken to mix no more than its function does.
  std::optional<Place> BehindStop(ValueId id) const {
    const int producer = graph_[id].producer;
    const bool is_stop = producer >= 0 && graph_.nodes[producer].op->name == "StopGradient";
    return Of(is_stop ? graph_.nodes[producer].inputs[0] : id);
  }

  Places ThroughNode(const Node& node, const Places& inputs) const {
    std::optional<Place> place;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) Merge(place, PlaceInOutput({graph_, node}, i, *inputs[i]), node);
    }
    return {node.outputs.size(), place};
  }

  static Places ThroughGraph(const Graph& graph, const Places& inputs) {
    ItemTracker tracker(graph);
    for (size_t i = 0; i < inputs.size(); ++i) tracker.places[graph.inputs[i].value] = inputs[i];
    tracker.Run(0);
    Places outputs;
    for (const GraphOutput& output : graph.outputs) outputs.push_back(tracker.Of(output.value));
    return outputs;
  }

  static Places ThroughIf(const Node& node, const Places& inputs) {
    Places outputs(node.outputs.size());
    for (const auto& [name, branch] : node.Subgraphs()) {
      const Places own = ThroughGraph(*branch, CapturesOf(node, name, inputs));
      for (size_t i = 0; i < own.size(); ++i) Merge(outputs[i], own[i], node);
    }
    return outputs;
  }

  static Places ThroughLoop(const Node& node, Places inputs) {
    const LoopParts parts(node);
    const auto sequences =
        std::span(inputs).subspan(parts.first_input + parts.carried, parts.sequences);
    const auto is_scanned = [](const auto& place) {
      return place && place->Key() == Place().Key();
    };
    // A Scan that carries nothing may take the items one by one.
    if (parts.carried == 0 && std::ranges::count_if(sequences, is_scanned) ==
                                  std::ranges::count_if(inputs, &std::optional<Place>::has_value))
      return {node.outputs.size(), Place()};
    for (std::optional<Place>& place : sequences) {
      if (place && !place->is_mixed() && place->axis-- == 0) place = Mixed(node);
    }
    Places outputs;
    for (bool changed = true; std::exchange(changed, false);) {
      outputs = ThroughGraph(parts.body, inputs);
      outputs.erase(outputs.begin(), outputs.begin() + parts.first_result);
      for (size_t i = 0; i < parts.carried; ++i)
        changed = Merge(inputs[parts.first_input + i], outputs[i], node) || changed;
    }
    std::copy_n(inputs.begin() + parts.first_input, parts.carried, outputs.begin());
    for (std::optional<Place>& place : std::span(outputs).subspan(parts.carried)) {
      if (place) ++place->axis;
    }
    return outputs;
  }

  const Graph& graph_;
};

}  // namespace

void CheckItemsAreIndependent(const Values& ys, const Values& xs, int batch_dims) {
  GraphBuilder& builder = xs[0].builder();
  const auto has_batch = [&](Value x) { return x.rank() >= batch_dims; };
  if (!CheckDifferentiable(builder, {&ys, &xs}) || !std::ranges::all_of(xs, has_batch)) return;
  for (int axis = 0; axis < batch_dims; ++axis) {
    if (xs[0].dim(axis).size == 1) continue;
    ItemTracker tracker(builder.graph());
    for (const Value x : xs) tracker.places[x.id()] = Place{axis};
    tracker.Run(FirstReader(xs));
    for (const Value y : ys) {
      const std::optional<Place> place = tracker.Of(y.id());
      if (!place || place->Key() == Place{axis}.Key()) continue;
      builder.Fail(
          Invalid("batch_dims is ", batch_dims, ", but ",
                  place->is_mixed()
                      ? absl::StrCat(place->mixed_by, " may mix the items along axis ", axis)
                      : absl::StrCat("\"", y.info().name, "\" does not have the items of axis ",
                                     axis, " along that axis")));
    }
  }
}

}  // namespace cofactor
