// Operators that select elements, or find their positions.
#include "cofactor/frontends/onnx/expansions/expansion.h"

namespace cofactor {
namespace {

Value AsVector(Value x) { return Reshape(x, ElementCount(x)); }

Expanded NonZero(const Call& c) {
  const Value shape = ShapeOf(c[0]);
  const Value strides =
      Apply("CumProd", {shape, ScalarLike(shape, 0)}, {{"exclusive", 1}, {"reverse", 1}});
  const Value offsets = TruePositions(AsVector(Cast(c[0], kBool)));
  return Mod(offsets / Unsqueeze(strides, {1}), Unsqueeze(shape, {1}));
}

Expanded Compress(const Call& c) {
  if (c[1].rank() > 1 || c[1].dtype() != kBool)
    return Invalid("condition must be a vector of bool");
  return Gather(c.Has("axis") ? c[0] : AsVector(c[0]), TruePositions(c[1]), c.Int("axis"));
}

Expanded OneHot(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(c.Int("axis"), c[0].rank() + 1));
  const Value depth = Reshape(Cast(c[1], kInt64), Shape());
  Value hot = Unsqueeze(Cast(c[0], kInt64), {axis});
  if (c.node.opset >= 11) hot = Where(Less(hot, 0), hot + depth, hot);
  const Value values =
      RequireEqual(c[2], ShapeOf(c[2]), c.Size(2), "values must have two elements");
  return Where(Equal(hot, WithTrailingAxes(Iota(depth), c[0].rank() - axis)),
               Slice(values, 0, 1, 2), Slice(values, 0, 0, 1));
}

Expanded ReverseSequence(const Call& c) {
  const int64_t batch = c.Int("batch_axis");
  if ((batch != 0 && batch != 1) || c.Int("time_axis") != 1 - batch)
    return Invalid("batch_axis and time_axis must be 0 and 1, in either order");
  const Value lengths =
      WithTrailingAxes(Reshape(c[1], SizeAlong(c[0], batch)), c[0].rank() - 1 - batch);
  const Value time = Iota(c[0], static_cast<int>(1 - batch));
  const Value source = Where(Less(time, lengths), lengths - 1 - time, time);
  return GatherElements(c[0], Expand(source, ShapeOf(c[0])), 1 - batch);
}

Expanded TensorScatter(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(c.Int("axis"), c[0].rank()));
  if (axis == 0) return Invalid("axis must not be that of the batch");
  if (c[1].rank() != c[0].rank()) return Invalid("past_cache and update differ in rank");
  Value places = Iota(c[1], axis);
  if (c[2]) places = places + WithTrailingAxes(Reshape(c[2], SizeAlong(c[0], 0)), c[0].rank() - 1);
  if (c.Text("mode") == "circular") places = Mod(places, SizeAlong(c[0], axis));
  return ScatterElements(c[0], Expand(places, ShapeOf(c[1])), c[1], axis);
}

// The primitives take int64 indices, and have no mean.
Expanded ScatterOrItsMean(const Call& c) {
  const Value indices =
      c.node.op == "ScatterND" && c[1].dtype() == kInt32 ? Cast(c[1], kInt64) : c[1];
  if (c.Text("reduction") != "mean") return Apply(c.node.op, {c[0], indices, c[2]}, c.attributes);
  Attributes adding = c.attributes;
  adding["reduction"] = "add";
  const bool rounds = kIntegerTypes.Has(c[0].dtype());
  const DType wide = !rounds ? kFloat64 : c[0].dtype() == kUint64 ? kUint64 : kInt64;
  const auto total = [&](Value data, Value updates) {
    return Apply(c.node.op, {Cast(data, wide), indices, Cast(updates, wide)}, adding);
  };
  const Value sum = total(c[0], c[2]);
  const Value count = total(ZerosLike(c[0]) + 1, ZerosLike(c[2]) + 1);
  return Cast((rounds ? sum - Mod(sum, count) : sum) / count, c[0].dtype());
}

Value OrderOfRows(Value rows) {
  return Apply("RowOrder", {rows.dtype() == kBool ? Cast(rows, kUint8) : rows});
}

// Sorted, the slices that are equal form a group.
Expanded Unique(const Call& c) {
  const Value x = c.Has("axis") ? c[0] : AsVector(c[0]);
  COFACTOR_ASSIGN_OR_RETURN(const int axis, c.Has("axis") ? AxisOf(x, c.Int("axis")) : 0);
  const Value slices = MoveAxis(x, axis, 0);
  const Value rows = Reshape(slices, Concat({SizeAlong(slices, 0), ElementCount(slices, 1)}, 0));
  const Value order = OrderOfRows(rows);
  const Value position = Iota(ShapeOf(order));
  const Value previous = Gather(order, Maximum(position - 1, 0));
  const Value differs = Max(Not(Equal(Gather(rows, order), Gather(rows, previous))), {1});
  const Value starts_group = Or(Equal(position, 0), differs);

  Value first = Gather(order, TruePositions(starts_group));
  Value group = CumSum(Cast(starts_group, kInt64), 0) - 1;
  if (!c.Flag("sorted")) {
    const Value by_first = OrderOfRows(Unsqueeze(first, {1}));
    first = Gather(first, by_first);
    group = Gather(ScatterElements(by_first, by_first, Iota(ShapeOf(first)), 0), group);
  }
  return std::vector{Gather(x, first, axis), first, ScatterElements(group, order, group, 0),
                     ScatterElements(ZerosLike(first), group, ZerosLike(group) + 1, 0, "add")};
}

}  // namespace

Expansions IndexExpansions() {
  constexpr Bounds kBatchAndTime = {2, kUnlimited};
  const std::pair reductions = {"reduction", "none|add|mul|max|min|mean"};
  return {
      {"Scatter",
       kAllTypes,
       {3},
       {{"axis", 0}},
       [](const Call& c) { return ScatterElements(c[0], c[1], c[2], c.Int("axis")); }},
      {"ScatterElements", kAllTypes, {3}, {{"axis", 0}, reductions}, ScatterOrItsMean},
      {"ScatterND", kAllTypes, {3}, {reductions}, ScatterOrItsMean},
      {"GatherND",
       kAllTypes,
       {2},
       {{"batch_dims", 0}},
       [](const Call& c) {
         return Apply("GatherND", {c[0], c[1].dtype() == kInt32 ? Cast(c[1], kInt64) : c[1]},
                      c.attributes);
       }},
      {"NonZero", kAllTypes, {1}, {}, NonZero},
      {"Compress", kAllTypes, {2}, {{"axis", 0}}, Compress},
      {"OneHot", kRealTypes | kBool, {3}, {{"axis", -1}}, OneHot, Bounds{0, kUnlimited}},
      {"ReverseSequence",
       kAllTypes,
       {2},
       {{"batch_axis", 1}, {"time_axis", 0}},
       ReverseSequence,
       kBatchAndTime},
      {"TensorScatter",
       kAllTypes,
       {2, 3},
       {{"axis", -2}, {"mode", "linear|circular"}},
       TensorScatter,
       kBatchAndTime},
      {"Unique", kRealTypes | kBool, {1}, {{"axis", 0}, {"sorted", 1}}, Unique},
  };
}

}  // namespace cofactor
