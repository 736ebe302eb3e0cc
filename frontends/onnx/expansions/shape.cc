// Constants, and operators that rearrange elements.
#include "cofactor/frontends/onnx/expansions/expansion.h"

namespace cofactor {
namespace {

Expanded Constant(const Call& c) {
  if (c.node.attributes.size() != 1) return Invalid("it needs one attribute with its value");
  return c.node.builder.Constant(AttributeAsTensor(c.node.attributes.begin()->second));
}

Expanded ConstantOfShape(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const Tensor value, c.Get<Tensor>("value").Reshaped({}));
  return Expand(c.node.builder.Constant(value), c[0]);
}

Expanded EyeOfMatrix(const Call& c) {
  const Value on_diagonal = Equal(Iota(c[0], 0) + c.Size(c.Int("k")), Iota(c[0], 1));
  return Apply("Cast", {on_diagonal},
               {{"to", c.Has("dtype") ? c.Int("dtype") : int64_t{c[0].dtype()}}});
}

Expanded Flatten(const Call& c) {
  const int64_t axis = c.Int("axis");
  if (c[0].rank() >= 0 && axis != c[0].rank())
    COFACTOR_RETURN_IF_ERROR(NormalizeAxis(axis, c[0].rank()).status());
  return Reshape(c[0], Concat({ElementCount(c[0], 0, axis), ElementCount(c[0], axis)}, 0));
}

// A check that we wrote, as kCheckMark describes, is a check again.
Expanded ReshapeOrCheck(const Call& c) {
  const std::string& name = c.node.name;
  const size_t mark = name.find(kCheckMark);
  if (mark == std::string::npos || c[0].info().type.shape() != Shape{0} || !c.Flag("allowzero") ||
      c[1].info().type.shape() != Shape{1})
    return Apply("Reshape", c.inputs, c.attributes);
  const size_t message = mark + kCheckMark.size();
  const GraphBuilder::Scope scope(c.node.builder, name.substr(0, mark), "check of");
  return Require(c[0], Equal(c[1], 0), name.substr(message, name.rfind(']') - message));
}

Expanded Split(const Call& c) {
  const int64_t axis = c.Int("axis");
  const int64_t count = std::ssize(c.node.output_names);
  if (count == 0 || (c.Has("num_outputs") && c.Int("num_outputs") != count))
    return Invalid("it names ", count, " outputs, which is not the number of its parts");
  const Value size = SizeAlong(c[0], axis);
  std::vector<Value> bounds = {c.Size(0)};
  for (int64_t i = 0; i < count; ++i) {
    const Value length =
        c[1] ? Maximum(Gather(c[1], c.Size(i)), 0) : (size + c.Size(count - 1)) / c.Size(count);
    bounds.push_back(bounds.back() + length);
  }
  Value x = c[0];
  if (c[1])
    x = RequireEqual(x, ShapeOf(c[1]), c.Size(count), "split needs an entry for each output");
  // With num_outputs, the last part may be smaller.
  if (c[1] || !c.Has("num_outputs"))
    x = RequireEqual(x, bounds.back(), size, "the parts do not add up to the size of the axis");
  std::vector<Value> parts(count);
  for (int64_t i = 0; i < count; ++i) parts[i] = Slice(x, axis, bounds[i], bounds[i + 1]);
  return parts;
}

// Each axis gets one before it, along which it is broadcast.
Expanded Tile(const Call& c) {
  const Value shape = ShapeOf(c[0]);
  const auto before_each = [&](Value sizes) {
    return Reshape(Concat({Unsqueeze(sizes, {1}), Unsqueeze(shape, {1})}, 1), Shape{-1});
  };
  const Value x =
      RequireEqual(c[0], ShapeOf(c[1]), ShapeOf(shape), "repeats needs an entry for each axis");
  return Reshape(Expand(Reshape(x, before_each(shape * 0 + 1)), before_each(c[1])), shape * c[1]);
}

// Splits the axes into `split`, puts them in the order `permutation`, and merges them into
// `merged`.
Value Regroup(Value x, const std::vector<Value>& split, const Ints& permutation,
              const std::vector<Value>& merged) {
  return Reshape(Transpose(Reshape(x, Concat(split, 0)), permutation), Concat(merged, 0));
}

Expanded MoveBlocks(const Call& c) {
  if (c.Int("blocksize") < 1) return Invalid("blocksize must be positive");
  const Value b = c.Size(c.Int("blocksize"));
  const Value n = SizeAlong(c[0], 0);
  const Value channels = SizeAlong(c[0], 1);
  const Value h = SizeAlong(c[0], 2);
  const Value w = SizeAlong(c[0], 3);
  if (c.node.op == "SpaceToDepth")
    return Regroup(c[0], {n, channels, h / b, b, w / b, b},
                   c.Text("mode") == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4},
                   {n, channels * b * b, h / b, w / b});
  const Value depth = channels / b / b;
  const std::vector merged = {n, depth, h * b, w * b};
  return c.Text("mode") == "DCR"
             ? Regroup(c[0], {n, b, b, depth, h, w}, {0, 3, 4, 1, 5, 2}, merged)
             : Regroup(c[0], {n, depth, b, b, h, w}, {0, 1, 4, 2, 5, 3}, merged);
}

Value PadsForAllAxes(const Call& c) {
  const Value count = ElementCount(c[3]);
  const Value axes = Expand(c[3], Concat({c.Size(2), count}, 0));
  const Value zeros = Expand(ScalarLike(c[1], 0), c.node.builder.Vector({2, c[0].rank()}));
  return Reshape(ScatterElements(zeros, axes, Reshape(c[1], ShapeOf(axes)), 1), Shape{-1});
}

// The modes that repeat elements are a Gather along each axis.
Expanded PadInAnyMode(const Call& c) {
  const std::string& mode = c.Text("mode");
  if (mode == "constant") return Apply("Pad", c.inputs);
  const bool knows_axes = c[3] && ConstantInts(c[3]);
  if (!knows_axes && c[0].rank() < 0)
    return Unsupported("the mode \"", mode,
                       "\" is not supported unless the axes or the rank are known at import");
  const Value pads = knows_axes || !c[3] ? c[1] : PadsForAllAxes(c);
  const Ints all = AxisRange(0, c[0].rank());
  const Shape axes = ConstantInts(c[3]).value_or(Shape(all.begin(), all.end()));
  const Border border = mode == "edge"   ? Border::kEdge
                        : mode == "wrap" ? Border::kWrap
                                         : Border::kReflect;
  const int64_t count = std::ssize(axes);
  Value x =
      RequireEqual(c[0], ShapeOf(pads), c.Size(2 * count), "pads needs two entries for each axis");
  for (int64_t i = 0; i < count; ++i) {
    const Value before = Gather(pads, c.Size(i));
    const Value after = Gather(pads, c.Size(count + i));
    if (ConstantInts(before) == Shape{0} && ConstantInts(after) == Shape{0}) continue;
    // Negative pads crop first, and the border repeats what is left.
    const Value start = Maximum(0 - before, 0);
    const Value size = SizeAlong(x, axes[i]);
    const Value kept = size - start + Minimum(after, 0);
    const Value positions = Iota(size + before + after) - Maximum(before, 0);
    x = RequireEqual(x, Maximum(kept, Minimum(size + before + after, 1)), kept,
                     "no element is left to repeat");
    x = Gather(x, start + FoldPositions(positions, kept, border), axes[i]);
  }
  return x;
}

Expanded CenterCropPad(const Call& c) {
  const Value axes = c.Has("axes") ? c.node.builder.Vector(c.Get<Ints>("axes")) : Value();
  const Value growth = Cast(c[1], kInt64) - (axes ? Gather(ShapeOf(c[0]), axes) : ShapeOf(c[0]));
  return Apply("Pad", {c[0], Concat({growth / 2, growth - growth / 2}, 0), {}, axes});
}

}  // namespace

Expansions ShapeExpansions() {
  const Attributes constants = {{"value", Tensor::Scalar(0.0F)},
                                {"sparse_value", Tensor::Scalar(0.0F)},
                                {"value_float", 0.0},
                                {"value_floats", std::vector<double>()},
                                {"value_int", 0},
                                {"value_ints", Ints()}};
  return {
      {"Constant", kAllTypes, {0}, constants, Constant},
      {"ConstantOfShape", kIndexTypes, {1}, {{"value", Tensor::Scalar(0.0F)}}, ConstantOfShape},
      {"EyeLike", kAllTypes, {1}, {{"dtype", 0}, {"k", 0}}, EyeOfMatrix, Bounds{2}},
      // The elements are always worked out in at least float64.
      {"Range",
       kFloatTypes | kIndexTypes | kInt16,
       {3},
       {{"stash_type", 1}},
       [](const Call& c) { return Apply("Range", c.inputs); }},
      {"Size", kAllTypes, {1}, {}, [](const Call& c) { return Squeeze(ElementCount(c[0]), {0}); }},
      {"Flatten", kAllTypes, {1}, {{"axis", 1}}, Flatten},
      {"Reshape", kAllTypes, {2}, {{"allowzero", 0}}, ReshapeOrCheck},
      {"Split", kAllTypes, {1, 2}, {{"axis", 0}, {"num_outputs", 0}}, Split},
      {"Tile", kAllTypes, {2}, {}, Tile},
      {"DepthToSpace",
       kAllTypes,
       {1},
       {{"blocksize", 0}, {"mode", "DCR|CRD"}},
       MoveBlocks,
       Bounds{4},
       {"blocksize"}},
      {"SpaceToDepth",
       kAllTypes,
       {1},
       {{"blocksize", 0}, {"mode", "DCR|CRD"}},
       MoveBlocks,
       Bounds{4},
       {"blocksize"}},
      {"Pad", kAllTypes, {2, 4}, {{"mode", "constant|edge|reflect|wrap"}}, PadInAnyMode},
      {"CenterCropPad", kAllTypes, {2}, {{"axes", Ints()}}, CenterCropPad},
  };
}

}  // namespace cofactor
