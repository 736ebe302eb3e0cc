// Convolutions and pools in all of ONNX's forms, brought to the primitives. Sizes are int64 vectors
// with an entry for each spatial axis, so that they may be unknown until a run.
#include "cofactor/ops/nn/convolution.h"

#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/reduce/pooling.h"
#include "cofactor/runtime/graph/inference.h"

namespace cofactor {
namespace {

// The attributes that say how a window slides.
struct Sliding {
  static absl::StatusOr<Sliding> Read(const Call& c, int64_t count, Value window) {
    const auto list = [&](const char* name, int64_t length, int64_t least) -> absl::StatusOr<Ints> {
      if (!c.Has(name)) return Ints(length, least);
      const Ints& given = c.Get<Ints>(name);
      if (std::ssize(given) != length || std::ranges::min(given) < least ||
          std::ranges::max(given) > INT32_MAX)
        return Invalid(name, " must be ", length, " numbers from ", least, " to ", INT32_MAX);
      return given;
    };
    GraphBuilder& builder = c.node.builder;
    Sliding s{.count = count, .window = window};
    COFACTOR_ASSIGN_OR_RETURN(s.steps.strides, list("strides", count, 1));
    COFACTOR_ASSIGN_OR_RETURN(s.steps.dilations, list("dilations", count, 1));
    COFACTOR_ASSIGN_OR_RETURN(const Ints pads, list("pads", 2 * count, 0));
    COFACTOR_ASSIGN_OR_RETURN(const Ints extra, list("output_padding", count, 0));
    if (c.Has("kernel_shape")) {
      COFACTOR_ASSIGN_OR_RETURN(const Ints kernel, list("kernel_shape", count, 1));
      const Value stated = builder.Vector(kernel);
      s.window =
          window ? RequireEqual(stated, stated, window, "kernel_shape differs from W's") : stated;
    }
    s.stride = builder.Vector(s.steps.strides);
    s.extent = (s.window - 1) * builder.Vector(s.steps.dilations) + 1;
    s.before = builder.Vector(std::span(pads).first(count));
    s.after = builder.Vector(std::span(pads).last(count));
    s.output_padding = builder.Vector(extra);
    return s;
  }

  // For an operator that slides over its first input.
  static absl::StatusOr<Sliding> Over(const Call& c, Value window = {}) {
    COFACTOR_ASSIGN_OR_RETURN(Sliding s, Read(c, c[0].rank() - 2, window));
    if (!c.Text("auto_pad").starts_with("SAME")) return s;
    const Value sizes = ShapeOf(c[0], 2);
    s.ShareOut(c, Maximum(s.Span((sizes + s.stride - 1) / s.stride) - sizes, 0));
    return s;
  }

  // Divides padding between the two ends.
  void ShareOut(const Call& c, Value total) {
    before = Maximum(c.Text("auto_pad") == "SAME_UPPER" ? total / 2 : total - total / 2, 0);
    after = total - before;
  }

  // The size that so many windows cover.
  Value Span(Value windows) const { return (windows - 1) * stride + extent; }

  Value Padded(Value x, Value start, Value end, double fill = 0) const {
    const Value pads = Concat({start, end}, 0);
    if (ConstantInts(pads) == Shape(2 * count, 0)) return x;
    return Apply("Pad", {x, pads, ScalarLike(x, fill), x.builder().Vector(AxisRange(-count, 0))});
  }

  int64_t count;
  Value window;
  WindowSteps steps;
  Value stride, extent, before, after, output_padding;
};

Value AddBias(Value y, Value bias, int64_t spatial_axes) {
  return bias ? y + WithTrailingAxes(Reshape(bias, SizeAlong(y, 1)), spatial_axes) : y;
}

// Splits the first axis of W into the groups, and merges the axes after it.
absl::StatusOr<Value> GroupedWeights(const Call& c) {
  if (c.Int("group") < 1) return Invalid("group must be positive");
  if (c[1].rank() >= 0 && c[1].rank() != c[0].rank()) return Invalid("X and W differ in rank");
  const Value groups = c.Size(c.Int("group"));
  const Value each = SizeAlong(c[1], 0) / groups;
  const Value w = RequireEqual(c[1], each * groups, SizeAlong(c[1], 0),
                               "group does not divide the first axis of W");
  return Reshape(w, Concat({groups, each, ElementCount(w, 1)}, 0));
}

Expanded ConvWithAnyPadding(const Call& c) {
  if (c[1].rank() >= 0 && c[1].rank() != c[0].rank()) return Invalid("X and W differ in rank");
  COFACTOR_ASSIGN_OR_RETURN(const Sliding s, Sliding::Over(c, ShapeOf(c[1], 2)));
  const std::optional<Shape> pads = ConstantInts(Concat({s.before, s.after}, 0));
  if (pads) return Conv(c[0], c[1], c[2], {s.steps, {pads->begin(), pads->end()}, c.Int("group")});
  return Conv(s.Padded(c[0], s.before, s.after), c[1], c[2],
              {s.steps, Ints(2 * s.count), c.Int("group")});
}

Expanded ConvTranspose(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const Value weights, GroupedWeights(c));
  COFACTOR_ASSIGN_OR_RETURN(Sliding s, Sliding::Read(c, c[0].rank() - 2, ShapeOf(c[1], 2)));
  const Value batch = SizeAlong(c[0], 0);
  const Value sizes = ShapeOf(c[0], 2);
  const Value full = s.Span(sizes);
  if (c.Has("output_shape")) {
    const Ints& wanted = c.Get<Ints>("output_shape");
    if (std::ssize(wanted) < s.count)
      return Invalid("output_shape needs an entry for each spatial axis");
    s.ShareOut(c, full + s.output_padding - c.node.builder.Vector(std::span(wanted).last(s.count)));
  } else if (c.Text("auto_pad").starts_with("SAME")) {
    s.ShareOut(c, full + s.output_padding - sizes * s.stride);
  }
  const Value x = RequireEqual(c[0], SizeAlong(c[0], 1), SizeAlong(c[1], 0),
                               "X and W differ in their channels");
  const Value columns =
      MatMul(Transpose(weights, {0, 2, 1}),
             Reshape(x, Concat({batch, ShapeOf(weights, 0, 2), ElementCount(x, 2)}, 0)));
  const Value channels = SizeAlong(weights, 0) * SizeAlong(c[1], 1);
  const Value y =
      SumWindows(Reshape(columns, Concat({batch, channels, s.window, sizes}, 0)), full, s.steps);
  return AddBias(s.Padded(y, 0 - s.before, s.output_padding - s.after), c[2], s.count);
}

Expanded Col2Im(const Call& c) {
  const std::optional<int64_t> count = c[1].dim(0).size;
  if (!count || count < 1 || count > kMaxFollowedElements)
    return Invalid("image_shape must be a short vector of known length");
  COFACTOR_ASSIGN_OR_RETURN(const Sliding s, Sliding::Read(c, *count, c[2]));
  const Value padded = c[1] + s.before + s.after;
  const Value channels = SizeAlong(c[0], 1) / Prod(s.window, {0}, true);
  const Value shape =
      Concat({SizeAlong(c[0], 0), channels, s.window, (padded - s.extent) / s.stride + 1}, 0);
  return s.Padded(SumWindows(Reshape(c[0], shape), padded, s.steps), 0 - s.before, 0 - s.after);
}

// Pads values in the shape of a pool's input, so that its windows lie inside them.
class Pool {
 public:
  Pool(const Call& c, Sliding sliding)
      : s_(std::move(sliding)),
        how_{c.Get<Ints>("kernel_shape"), s_.steps},
        overhang_(s_.after * 0) {
    if (!c.Flag("ceil_mode")) return;
    // The last window may reach beyond the padding, but must not start in it.
    const Value end = ShapeOf(c[0], 2) + s_.before;
    const Value windows = Minimum((end + s_.after - s_.extent + s_.stride - 1) / s_.stride + 1,
                                  (end + s_.stride - 1) / s_.stride);
    overhang_ = Maximum(s_.Span(windows) - end - s_.after, 0);
  }

  const Pooling& how() const { return how_; }

  Value Padded(Value x, double padding, double beyond_padding) const {
    return s_.Padded(s_.Padded(x, s_.before, s_.after, padding), s_.after * 0, overhang_,
                     beyond_padding);
  }

 private:
  Sliding s_;
  Pooling how_;
  Value overhang_;
};

// The offset of each element of x, with its spatial axes in row-major or column-major order.
Value OffsetsOf(Value x, bool column_major) {
  Ints order = AxisRange(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return Transpose(Reshape(Iota(ElementCount(x)), Gather(ShapeOf(x), x.builder().Vector(order))),
                   order);
}

// The primitive takes floats, and gives no indices.
Expanded MaxPoolWithIndices(const Call& c, const Pool& pool) {
  const Value padded = pool.Padded(c[0], -INFINITY, -INFINITY);

  Value offsets = pool.Padded(OffsetsOf(c[0], c.Flag("storage_order")), INFINITY, INFINITY);
  Value largest = padded;
  for (const Pooling& step : pool.how().AxisByAxis()) {
    const Value windows = step.WindowsOf(largest);
    largest = Max(windows, step.axes());
    const Value is_largest = Or(Equal(windows, Unsqueeze(largest, step.axes())), IsNan(windows));
    offsets = Min(Where(is_largest, step.WindowsOf(offsets), INFINITY), step.axes());
  }
  return std::vector{kFloatTypes.Has(padded.dtype()) ? MaxPool(padded, pool.how()) : largest,
                     offsets};
}

// With `ceil_mode` the last window can reach beyond the padding. ONNX's tests count that part as
// padding. PyTorch and ONNX Runtime agree that it never counts, and so prevail, but for dilated
// windows, which PyTorch lacks.
Expanded AveragePoolWithPadding(const Call& c, const Pool& pool) {
  const Value padded = pool.Padded(c[0], 0, 0);
  const Value mean = AveragePool(padded, pool.how());
  const bool counts_padding = c.Flag("count_include_pad");
  const bool counts_overhang =
      !c.Flag("ceil_mode") || std::ranges::max(pool.how().steps.dilations) > 1;
  if (padded.id() == c[0].id() || (counts_padding && counts_overhang)) return mean;
  const Value ones = Unsqueeze(Expand(ScalarLike(c[0], 1), ShapeOf(c[0], 2)), {0, 1});
  return mean / AveragePool(pool.Padded(ones, counts_padding ? 1 : 0, 0), pool.how());
}

Expanded LpNorm(const Call& c, Value x, const Ints& axes, bool keep_dims) {
  const auto p = static_cast<double>(c.Int("p"));
  if (p < 1) return Invalid("p must be positive");
  if (p == 2) return L2Norm(x, axes, keep_dims);
  // The root has no derivative at 0.
  const Value sum = Sum(Pow(Abs(x), p), axes, keep_dims);
  return Where(Equal(sum, 0), 0, Pow(Where(Equal(sum, 0), 1, sum), 1 / p));
}

// A norm of norms is the norm of all their elements.
Expanded LpPool(const Call& c, const Pool& pool) {
  Value y = pool.Padded(c[0], 0, 0);
  for (const Pooling& step : pool.how().AxisByAxis()) {
    COFACTOR_ASSIGN_OR_RETURN(const std::vector<Value> norms,
                              LpNorm(c, step.WindowsOf(y), step.axes(), false).outputs);
    y = norms[0];
  }
  return y;
}

// The indices are offsets in the result.
Expanded MaxUnpool(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const Sliding s, Sliding::Read(c, c[0].rank() - 2, {}));
  const Value shape =
      c[2] ? c[2] : Concat({ShapeOf(c[0], 0, 2), s.Span(ShapeOf(c[0], 2)) - s.before - s.after}, 0);
  const Value zeros = Expand(ScalarLike(c[0], 0), Prod(shape, {0}, true));
  const Value count = ElementCount(c[0]);
  return Reshape(ScatterElements(zeros, Reshape(c[1], count), Reshape(c[0], count), 0), shape);
}

constexpr Bounds kImageRank = {3, kUnlimited};

Attributes WithSliding(Attributes attributes) {
  for (const char* list : {"dilations", "kernel_shape", "pads", "strides"})
    attributes[list] = Ints();
  attributes["auto_pad"] = "NOTSET|SAME_UPPER|SAME_LOWER|VALID";
  return attributes;
}

Expansion PoolExpansion(const char* name, TypeSet types, Attributes attributes,
                        Expanded (*reduce)(const Call&, const Pool&)) {
  const auto expand = [reduce](const Call& c) -> Expanded {
    COFACTOR_ASSIGN_OR_RETURN(const Sliding sliding, Sliding::Over(c));
    return reduce(c, Pool(c, sliding));
  };
  attributes["ceil_mode"] = 0;
  return {name,       types,           {1}, WithSliding(std::move(attributes)), expand,
          kImageRank, {"kernel_shape"}};
}

Ints SpatialAxes(const Call& c) { return AxisRange(2, c[0].rank()); }

}  // namespace

Expansions ConvolutionExpansions() {
  return {
      {"Conv", kFloatTypes, {2, 3}, WithSliding({{"group", 1}}), ConvWithAnyPadding, kImageRank},
      {"ConvTranspose",
       kFloatTypes,
       {2, 3},
       WithSliding({{"group", 1}, {"output_padding", Ints()}, {"output_shape", Ints()}}),
       ConvTranspose,
       kImageRank},
      {"Col2Im",
       kFloatTypes,
       {3},
       {{"dilations", Ints()}, {"pads", Ints()}, {"strides", Ints()}},
       Col2Im,
       Bounds{3}},
      PoolExpansion("MaxPool", kRealTypes, {{"storage_order", 0}}, MaxPoolWithIndices),
      PoolExpansion("AveragePool", kFloatTypes, {{"count_include_pad", 0}}, AveragePoolWithPadding),
      PoolExpansion("LpPool", kFloatTypes, {{"p", 2}}, LpPool),
      {"MaxUnpool",
       kFloatTypes,
       {2, 3},
       {{"kernel_shape", Ints()}, {"pads", Ints()}, {"strides", Ints()}},
       MaxUnpool,
       kImageRank,
       {"kernel_shape"}},
      {"GlobalMaxPool",
       kFloatTypes,
       {1},
       {},
       [](const Call& c) { return Max(c[0], SpatialAxes(c), true); },
       kImageRank},
      {"GlobalAveragePool",
       kFloatTypes,
       {1},
       {},
       [](const Call& c) { return Mean(c[0], SpatialAxes(c), true); },
       kImageRank},
      {"GlobalLpPool",
       kFloatTypes,
       {1},
       {{"p", 2}},
       [](const Call& c) { return LpNorm(c, c[0], SpatialAxes(c), true); },
       kImageRank},
  };
}

}  // namespace cofactor
