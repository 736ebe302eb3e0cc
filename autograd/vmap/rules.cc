// How a node takes one more axis in front. Its operator's batch rule says that, unless the node
// names axes or sizes, which then have to move.
#include "absl/strings/str_join.h"
#include "cofactor/autograd/vmap/mapping.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/matmul/einsum.h"
#include "cofactor/ops/matmul/kernel.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor::vmap {
namespace {

using Rule = MappedValues (*)(const Context&);

Ints AxesBetween(int64_t begin, int64_t end) {
  Ints axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Value ShiftedAxes(Value axes) {
  const Value wide = Cast(axes, kInt64);
  const auto known = wide.info().elements ? KnownShape(*wide.info().elements) : std::nullopt;
  if (!known) return Where(Less(wide, 0), wide, wide + 1);
  Ints shifted;
  for (const int64_t axis : *known) shifted.push_back(axis < 0 ? axis : axis + 1);
  return Reshape(axes.builder().Vector(shifted), ShapeOf(axes));
}

// The shape of the first output for one item. The node is built on zeros, of which only shapes are
// read.
Value ItemShape(const Context& c) {
  if (const std::optional<Shape> known = c.item.output().type.shape())
    return c.builder().Vector(*known);
  Values zeros = c.InputValues();
  for (size_t i = 0; i < zeros.size(); ++i) {
    if (c.inputs[i].is_batched) zeros[i] = Expand(ScalarLike(zeros[i], 0), ShapeOf(zeros[i], 1));
  }
  return ShapeOf(c.builder().Apply(c.node().op->name, zeros, c.node().attributes)[0]);
}

Value WithBatch(const Context& c, Value item_shape) {
  return Concat({c.batch.size, item_shape}, 0);
}

MappedValues AsItIs(const Context& c) { return c.Apply(c.InputValues()); }

// An item that is not there by right must not be named in an error. So the check is made by a
// second node, in which those items are identities.
MappedValues CheckingOnlyActiveItems(const Context& c, Values inputs) {
  const Node& node = c.node();
  if (!node.check || !node.op->has_check || !c.batch.active || !c.inputs[0].is_batched)
    return c.Apply(inputs);
  MappedValues outputs;
  for (const Value output : c.builder().Apply(node.op->name, inputs, node.attributes))
    outputs.push_back({output, true});
  inputs[0] =
      Where(WithItemRank(c.batch.active, inputs[0].rank() - 1), inputs[0], EyeLike(inputs[0]));
  c.Apply(inputs);
  return outputs;
}

MappedValues ByBroadcasting(const Context& c, const ItemRanks& ranks) {
  Values inputs = c.InputValues();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (c.inputs[i].is_batched)
      inputs[i] = WithItemRank(inputs[i], c.item.output_rank() - ranks.output + ranks.input(i));
  }
  MappedValues outputs = CheckingOnlyActiveItems(c, inputs);
  // An `info` has the batch of the first input alone.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int extra = outputs[i].value.rank() - c.item.output_rank(i);
    outputs[i] = {Squeeze(outputs[i].value, AxesBetween(1, extra)), extra > 0};
  }
  return outputs;
}

// The items join the first axis of the node's own batch, so that no rank changes.
MappedValues ByFolding(const Context& c, const ItemRanks& ranks) {
  const int batch_rank = c.item.output_rank() - ranks.output;
  const Value own_batch = Slice(ItemShape(c), 0, 0, batch_rank);
  const Value first = Slice(own_batch, 0, 0, 1);
  Values inputs = c.InputValues();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || ranks.input(i) == ItemRanks::kWhole) continue;
    const Value x = WithItemRank(c.Batched(i), batch_rank + ranks.input(i));
    const Value full = Expand(x, WithBatch(c, Concat({own_batch, ShapeOf(x, batch_rank + 1)}, 0)));
    inputs[i] =
        batch_rank == 0 ? x : Reshape(full, Concat({c.batch.size * first, ShapeOf(full, 2)}, 0));
  }
  MappedValues outputs = c.Apply(inputs);
  for (Mapped& output : outputs) {
    if (batch_rank > 0)
      output.value =
          Reshape(output.value, Concat({c.batch.size, first, ShapeOf(output.value, 1)}, 0));
  }
  return outputs;
}

MappedValues ByBatchRule(const Context& c) {
  const OpDef& op = *c.node().op;
  if (op.aliases_input) return AsItIs(c);
  const auto ranks = CanAskBatchRule(c.item) ? op.batch_rule(c.item) : std::nullopt;
  if (!ranks || ranks->inputs.empty()) return {};
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    if (c.inputs[i].is_batched && ranks->input(i) == ItemRanks::kWhole) return {};
  }
  if (ranks->broadcasts) return ByBroadcasting(c, *ranks);
  const bool may_name_axes =
      !op.attributes.empty() || std::ranges::any_of(op.inputs, &InputDef::by_value);
  if (c.item.output_rank() == ranks->output && may_name_axes) return {};
  return ByFolding(c, *ranks);
}

MappedValues OfReshape(const Context& c) {
  return {{Reshape(c[0], WithBatch(c, ItemShape(c))), true}};
}

MappedValues OfExpand(const Context& c) {
  return c.Apply({WithItemRank(c[0], c.item.output_rank()), c[1]});
}

MappedValues OfSumToShape(const Context& c) {
  const Value ones = c.builder().Vector(Ints(c.item.rank(0) - c.item.output_rank(), 1));
  const Value sum = c.Apply({c[0], Concat({c.batch.size, ones, c[1]}, 0)})[0].value;
  return {{Reshape(sum, WithBatch(c, c[1])), true}};
}

MappedValues OfTranspose(const Context& c) {
  Ints permutation = {0};
  const std::vector<int> own = *PermutationOf(c.node(), c.item.rank(0));
  for (const int axis : own) permutation.push_back(axis + 1);
  return c.Apply({c[0]}, {{"perm", permutation}});
}

// For an operator with the attribute "axis", whose operands do not broadcast.
MappedValues AlongAxis(const Context& c) {
  Values inputs = c.InputValues();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!c.node().op->input(i).by_value) inputs[i] = c.Batched(i);
  }
  return c.Apply(inputs, {{"axis", c.item.axis() + 1}});
}

MappedValues OfLayerNormalization(const Context& c) {
  Values inputs = c.InputValues();
  inputs[0] = c.Batched(0);
  for (const size_t i : {1, 2}) {
    if (c.inputs[i].is_batched) inputs[i] = WithItemRank(inputs[i], c.item.rank(0));
  }
  return c.Apply(inputs, {{"axis", c.item.axis() + 1}});
}

MappedValues OfCumulation(const Context& c) { return c.Apply({c[0], ShiftedAxes(c[1])}); }

MappedValues OfReduction(const Context& c) {
  const int64_t listed = c[1] ? Product(c.item.shape(1)) : 0;
  if (listed < 0) return {};
  const Ints all = c.node().Flag("noop_with_empty_axes") ? Ints() : AxesBetween(1, c[0].rank());
  return c.Apply({c[0], listed > 0 ? ShiftedAxes(c[1]) : c.builder().Vector(all)},
                 {{"noop_with_empty_axes", 1}});
}

MappedValues OfSliceOrPad(const Context& c) {
  const int64_t axes = c.node().op->name == "Pad" ? c.item.rank(0) : Product(c.item.shape(1));
  if (!c.OnlyFirstVaries() || (!c[3] && axes < 0)) return {};
  Values inputs = c.InputValues();
  inputs[3] = c[3] ? ShiftedAxes(c[3]) : c.builder().Vector(AxesBetween(1, axes + 1));
  if (c.node().op->name == "Slice") inputs[3] = Cast(inputs[3], c[1].dtype());
  return c.Apply(inputs);
}

// Each item's own indices, [batch, ...], along an axis of x, [batch, ...].
Value GatherPerItem(Value x, Value indices, int axis) {
  const int count = indices.rank() - 1;
  const Value picked =
      Apply("GatherND", {MoveAxis(x, axis + 1, 1), Unsqueeze(Cast(indices, kInt64), {-1})},
            {{"batch_dims", 1}});
  Ints permutation = AxesBetween(0, picked.rank());
  if (picked.rank() > count + axis)
    std::rotate(permutation.begin() + 1, permutation.begin() + 1 + count,
                permutation.begin() + 1 + count + axis);
  return Transpose(picked, permutation);
}

MappedValues OfGather(const Context& c) {
  const int axis = c.item.axis();
  if (c.OnlyFirstVaries()) return c.Apply(c.InputValues(), {{"axis", axis + 1}});
  if (c.inputs[0].is_batched) return {{GatherPerItem(c[0], c[1], axis), true}};
  return {{MoveAxis(Gather(c[0], c[1], axis), axis, 0), true}};
}

// x[start:end] with both bounds the item's own, as in x[i:i + 3].
MappedValues OfWindowPerItem(const Context& c) {
  const auto constant = [&](size_t i, int64_t otherwise) {
    const std::optional<Dims>& list = c[i].info().elements;
    return !c[i] ? otherwise : list ? list->front().size : std::nullopt;
  };
  const std::optional<int64_t> listed = constant(3, 0);
  if (Product(c.item.shape(1)) != 1 || !listed || constant(4, 1) != 1) return {};
  const absl::StatusOr<int> axis = NormalizeAxis(*listed, c.item.rank(0));
  if (!axis.ok()) return {};
  const Value x = c.Batched(0);
  const Value size = SizeAlong(x, *axis + 1);
  const auto bound = [&](size_t i) {
    const Value given = Cast(Reshape(c[i], WithBatch(c, c.builder().Vector({1}))), kInt64);
    return Minimum(Maximum(Where(Less(given, 0), given + size, given), 0), size);
  };
  const Value counts = Maximum(bound(2) - bound(1), 0);
  const Value most = Maximum(Max(counts), 0);
  const Value count =
      Require(most, Not(Less(Min(counts), most)), "the shape of its result differs between items");
  return {{GatherPerItem(x, bound(1) + Iota(count), *axis), true}};
}

MappedValues OfGatherNd(const Context& c) {
  const int64_t batch_dims = c.node().Int("batch_dims");
  if (!c.inputs[0].is_batched && batch_dims == 0) return AsItIs(c);
  return c.Apply({c.Batched(0), c.Batched(1)}, {{"batch_dims", batch_dims + 1}});
}

MappedValues OfScatterNd(const Context& c) {
  if (!c.inputs[1].is_batched) {
    const Value y =
        c.Apply({MoveAxis(c.Batched(0), 0, -1), c[1], MoveAxis(c.Batched(2), 0, -1)})[0].value;
    return {{MoveAxis(y, -1, 0), true}};
  }
  const Value column = Concat({ShapeOf(c[1], 0, -1), c.builder().Vector({1})}, 0);
  return c.Apply({c.Batched(0), Concat({Expand(Iota(c[1], 0), column), c[1]}, -1), c.Batched(2)});
}

MappedValues OfMatMul(const Context& c) {
  const auto operand = [&](size_t i) {
    return Mapped{IsTransposed(c.node(), i) ? MatrixTranspose(c[i]) : c[i], c.inputs[i].is_batched};
  };
  const std::array ranks = {c.item.rank(0), c.item.rank(1)};
  // A shared matrix meets all the items in one product.
  if (!c.inputs[1].is_batched && ranks[1] <= 2) return AsItIs(c);
  const auto [a, b] = std::pair(operand(0), operand(1));
  if (!a.is_batched && ranks[0] <= 2 && ranks[1] == 1)
    return {{MatMul(b.value, ranks[0] == 2 ? MatrixTranspose(a.value) : a.value), true}};
  const Ints row = ranks[0] == 1 ? Ints{-2} : Ints{};
  const Ints column = ranks[1] == 1 ? Ints{-1} : Ints{};
  const auto matrices = [&](Mapped x, const Ints& axes) {
    const Value stack = Unsqueeze(x.value, axes);
    return x.is_batched ? WithItemRank(stack, std::max(ranks[0], ranks[1])) : stack;
  };
  const Value product = Squeeze(MatMul(matrices(a, row), matrices(b, column)), row);
  return {{Squeeze(product, column), true}};
}

MappedValues OfEinsum(const Context& c) {
  std::vector<int> ranks(c.inputs.size());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = c.item.rank(i);
  EinsumEquation equation = *EinsumEquation::Parse(c.node().Get<std::string>("equation"), ranks);
  const std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const size_t unused = letters.find_first_not_of(absl::StrJoin(equation.inputs, ""));
  if (unused == std::string_view::npos) return {};
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (c.inputs[i].is_batched) equation.inputs[i].insert(0, 1, letters[unused]);
  }
  const std::string text =
      absl::StrJoin(equation.inputs, ",") + "->" + letters[unused] + equation.output;
  return c.Apply(c.InputValues(), {{"equation", text}});
}

// The gradient by a shared value is the sum of those from all items.
MappedValues OfCustomGradient(const Context& c) {
  Values inputs = c.InputValues();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i >= 2 && (i % 2 == 0 || !inputs[i])) continue;
    inputs[i] = c.Batched(i);
    if (i >= 2 && !c.inputs[i - 1].is_batched) inputs[i] = Sum(inputs[i], {0});
  }
  return c.Apply(inputs);
}

MappedValues OfShape(const Context& c) {
  const int64_t start = c.node().Int("start");
  const int64_t end = c.node().Int("end");
  if (c[0].rank() < 0) return {{Slice(ShapeOf(c[0], 1), 0, start, end)}};
  const auto axes = SliceRange::Clamp(start, end, 1, c[0].rank() - 1);
  return {{ShapeOf(c[0], axes.start + 1, axes.start + 1 + axes.count)}};
}

MappedValues OfRequire(const Context& c) {
  Value holds = c[1];
  if (c.inputs[1].is_batched) {
    holds = Reshape(holds, Concat({c.batch.size, ElementCount(holds, 1)}, 0));
    holds = Min(c.batch.active ? Or(holds, Not(Unsqueeze(c.batch.active, {1}))) : holds);
  }
  return {{c.Apply({c[0], holds})[0].value, c.inputs[0].is_batched}};
}

Rule RuleFor(const OpDef& op) {
  const std::initializer_list<std::pair<Rule, std::vector<std::string_view>>> rules = {
      {AsItIs, {"DFT", "SumWindows", "Trilu", "Windows"}},
      {OfReshape, {"Reshape", "Squeeze", "Unsqueeze"}},
      {OfExpand, {"Expand"}},
      {OfSumToShape, {"SumToShape"}},
      {OfTranspose, {"Transpose"}},
      {AlongAxis, {"Concat", "GatherElements", "LogSoftmax", "ScatterElements", "Softmax", "TopK"}},
      {OfLayerNormalization, {"LayerNormalization"}},
      {OfCumulation, {"CumProd", "CumSum"}},
      {OfSliceOrPad, {"Pad", "Slice"}},
      {OfGather, {"Gather"}},
      {OfGatherNd, {"GatherND"}},
      {OfScatterNd, {"ScatterND"}},
      {OfMatMul, {"MatMul", "TransposedMatMul"}},
      {OfEinsum, {"Einsum"}},
      {OfCustomGradient, {"CustomGradient"}}};
  for (const auto& [rule, names] : rules) {
    if (std::ranges::count(names, op.name) > 0) return rule;
  }
  return op.attributes.contains("noop_with_empty_axes") ? OfReduction : ByBatchRule;
}

}  // namespace

MappedValues MapNode(const Context& c) {
  const OpDef& op = *c.node().op;
  if (op.name == "Shape") return OfShape(c);
  if (op.name == "Require") return OfRequire(c);
  bool sizes_differ = false;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    if (c[i] && (c[i].rank() < 0 || !c.item.input(i).type.dims)) return {};
    sizes_differ = sizes_differ || (c.inputs[i].is_batched && op.input(i).by_value);
  }
  if (op.name == "Slice" && c.inputs[1].is_batched && c.inputs[2].is_batched)
    return OfWindowPerItem(c);
  if (sizes_differ || op.outputs.empty() || !c.item.output().type.dims) return {};
  if (op.name == "Draw") return c.Apply({WithBatch(c, c[0])});
  return RuleFor(op)(c);
}

}  // namespace cofactor::vmap
