#include "cofactor/ops/shape/shape.h"

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/geometry.h"
#include "cofactor/ops/shape/windows.h"

namespace cofactor {
namespace {

std::optional<Shape> KnownInts(Value value) {
  return value && value.info().elements ? KnownShape(*value.info().elements) : std::nullopt;
}

Gradients ReshapeRule(const RuleContext& c) {
  return {Reshape(c.cotangents[0], ShapeOf(c.inputs[0]))};
}

Gradients TransposeRule(const RuleContext& c) {
  const std::vector<int> permutation = *PermutationOf(c.node, c.inputs[0].rank());
  Ints inverse(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return {Transpose(c.cotangents[0], inverse)};
}

Gradients ConcatRule(const RuleContext& c) {
  const Value axis = c.builder.Vector({c.node.Int("axis")});
  Gradients gradients;
  Value begin = c.builder.Vector({0});
  for (const Value part : c.inputs) {
    const Value end = begin + Gather(ShapeOf(part), axis);
    gradients.push_back(
        Reshape(Apply("Slice", {c.cotangents[0], begin, end, axis}), ShapeOf(part)));
    begin = end;
  }
  return gradients;
}

// Undoes the slice along the i-th of its axes: by padding if it took a run of neighbours, and
// otherwise by putting each element back at the position that the same slice takes from 0, 1, ...
Value Unslice(const RuleContext& c, Value g, int64_t i, int axis) {
  const Value x = c.inputs[0];
  const std::optional<Shape> starts = KnownInts(c.inputs[1]);
  const std::optional<Shape> ends = KnownInts(c.inputs[2]);
  const std::optional<Shape> steps = KnownInts(c.inputs[4]);
  const bool is_run = !c.inputs[4] || (steps && (*steps)[i] == 1);
  if (const auto size = x.dim(axis).size; size && starts && ends && is_run) {
    const auto range = SliceRange::Clamp((*starts)[i], (*ends)[i], 1, *size);
    return PadAxis(g, axis, range.start, *size - range.start - range.count);
  }
  const auto entry = [&](Value list) {
    return list ? Slice(Reshape(list, Shape{-1}), 0, i, i + 1) : list;
  };
  if (is_run) {
    const Value size = SizeAlong(x, axis);
    const Value start = Cast(entry(c.inputs[1]), kInt64);
    const Value before = Minimum(Maximum(Where(Less(start, 0), start + size, start), 0), size);
    const Value pads = Concat({before, size - before - SizeAlong(g, axis)}, 0);
    return Apply("Pad", {g, pads, {}, c.builder.Vector({axis})});
  }
  const Value positions = Apply("Slice", {Reshape(Iota(x, axis), Shape{-1}),
                                          entry(c.inputs[1]),
                                          entry(c.inputs[2]),
                                          {},
                                          entry(c.inputs[4])});
  return AddAlongAxis(g, axis, positions, ShapeOf(x, axis, axis + 1));
}

Gradients SliceRule(const RuleContext& c) {
  const std::optional<Shape> list_shape = c.inputs[1].info().type.shape();
  if (!list_shape || (c.inputs[3] && !KnownInts(c.inputs[3])))
    return c.Refuse("its axes are not constant");
  const auto axes = AxesOrFirst(KnownInts(c.inputs[3]), Product(*list_shape), c.inputs[0].rank());
  if (!axes.ok()) return c.Refuse(axes.status().message());
  Value g = c.cotangents[0];
  for (int64_t i = 0; i < std::ssize(*axes); ++i) g = Unslice(c, g, i, (*axes)[i]);
  return {Reshape(g, ShapeOf(c.inputs[0]))};
}

Gradients PadRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const Value x = c.inputs[0];
  const Value pads = c.inputs[1];
  const Value axes = c.inputs[3];
  Gradients gradients = {Reshape(Apply("Pad", {g, -pads, {}, axes}), ShapeOf(x)), {}};
  if (c.needs[2]) {
    const Value is_original = Equal(Apply("Pad", {ZerosLike(x), pads, ScalarLike(x, 1), axes}), 0);
    gradients.push_back(Reshape(Sum(Where(is_original, 0, g)), ShapeOf(c.inputs[2])));
  }
  return gradients;
}

Gradients WindowsRule(const RuleContext& c) {
  const WindowSteps steps = WindowSteps::Of(c.node);
  const Value x = c.inputs[0];
  const Value sum = SumWindows(c.cotangents[0], ShapeOf(x, -std::ssize(steps.strides)), steps);
  return {Reshape(sum, ShapeOf(x))};
}

Gradients SumWindowsRule(const RuleContext& c) {
  const WindowSteps steps = WindowSteps::Of(c.node);
  const Value x = c.inputs[0];
  const int64_t count = std::ssize(steps.strides);
  return {Reshape(Windows(c.cotangents[0], ShapeOf(x, -2 * count, -count), steps), ShapeOf(x))};
}

// The limit only decides how many elements there are.
Gradients RangeRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const Value steps = Cast(Iota(ShapeOf(g)), g.dtype());
  return {Reshape(Sum(g), ShapeOf(c.inputs[0])), {}, Reshape(Sum(g * steps), ShapeOf(c.inputs[2]))};
}

}  // namespace

void AddShapeRules(RuleTable& rules) {
  rules["Reshape"] = rules["Squeeze"] = rules["Unsqueeze"] = ReshapeRule;
  rules["Transpose"] = WithKnownRanks(TransposeRule);
  rules["Expand"] = [](const RuleContext& c) -> Gradients {
    return {SumToShapeOf(c.cotangents[0], c.inputs[0])};
  };
  rules["Concat"] = ConcatRule;
  rules["Slice"] = WithKnownRanks(SliceRule);
  rules["Pad"] = PadRule;
  rules["Range"] = RangeRule;
  rules["Windows"] = WindowsRule;
  rules["SumWindows"] = SumWindowsRule;
  rules["Require"] = [](const RuleContext& c) { return c.cotangents; };
  rules["Trilu"] = [](const RuleContext& c) -> Gradients {
    return {Apply("Trilu", {c.cotangents[0], c.inputs[1]}, c.node.attributes)};
  };
}

}  // namespace cofactor
