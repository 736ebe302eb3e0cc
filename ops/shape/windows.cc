#include "cofactor/ops/shape/windows.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// The sizes in the second input, after checking that the first has `copies` axes for each.
absl::StatusOr<Dims> SlidingSizes(const ShapeContext& context, size_t copies) {
  const WindowSteps steps = WindowSteps::Of(context.node());
  const size_t count = steps.strides.size();
  COFACTOR_RETURN_IF_ERROR(steps.Check(count));
  if (context.dims(0).size() < copies * count || context.dims(1).size() != 1 ||
      context.dims(1)[0].Contradicts(count))
    return Invalid("the window needs one entry for each axis that it slides on");
  return context.input(1).elements.value_or(Dims(count));
}

absl::Status WindowsRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const Dims window, SlidingSizes(context, 1));
  const Dims batch = BatchOf(context.dims(0), window.size());
  Dims dims = batch + window;
  for (size_t i = 0; i < window.size(); ++i) {
    COFACTOR_ASSIGN_OR_RETURN(
        dims.emplace_back(),
        WindowSteps::Of(context.node()).Count(i, context.dims(0)[batch.size() + i], window[i]));
  }
  return context.SetDims(dims);
}

absl::Status SumWindowsRule(ShapeContext& context) {
  COFACTOR_ASSIGN_OR_RETURN(const Dims sizes, SlidingSizes(context, 2));
  const Dims batch = BatchOf(context.dims(0), 2 * sizes.size());
  const auto windows = std::span(context.dims(0)).subspan(batch.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    COFACTOR_ASSIGN_OR_RETURN(const Dim count,
                              WindowSteps::Of(context.node()).Count(i, sizes[i], windows[i]));
    if (const Dim& given = windows[sizes.size() + i]; count.Contradicts(given))
      return Invalid("the size ", *sizes[i].size, " holds ", *count.size, " windows, not ",
                     *given.size);
  }
  return context.SetDims(batch + sizes);
}

// For an input with kCopies axes for each that the windows slide on.
template <int kCopies>
ItemRanks SlidingBatch(const NodeView& view) {
  const auto count = static_cast<int>(view.node().Get<Ints>("strides").size());
  return LeadingAxes(view, view.rank(0) - kCopies * count);
}

// Windows of one element that leave none out, as in a 1×1 convolution.
std::vector<Value> LowerSingleElements(const Replacement& r) {
  const Shape shape = *r.outputs[0].type.shape();
  const Ints& strides = r.node.Get<Ints>("strides");
  const Shape windows = r.node.op->name == "Windows" ? shape : r.inputs[0].shape();
  const auto window = std::span(windows).last(2 * strides.size()).first(strides.size());
  if (Product(window) != 1 || std::ranges::max(strides) != 1) return {};
  return {Reshape(r.inputs[0], shape)};
}

// For each element of [K..., O...], its row-major position in `sizes`.
Value WindowPositions(Value sizes, Value window, const WindowSteps& steps) {
  const int64_t count = std::ssize(steps.strides);
  const auto spread = [&](Value length, int64_t axis) {
    Shape shape(2 * count, 1);
    shape[axis] = -1;
    return Reshape(Iota(length), shape);
  };
  Value positions = ScalarLike(sizes, 0);
  for (int64_t i = 0; i < count; ++i) {
    const Value size = Slice(sizes, 0, i, i + 1);
    const Value k = Slice(window, 0, i, i + 1);
    const auto stride = static_cast<double>(steps.strides[i]);
    const auto dilation = static_cast<double>(steps.dilations[i]);
    const Value windows = (size - (k - 1) * dilation - 1) / stride + 1;
    positions = positions * size + spread(k, i) * dilation + spread(windows, count + i) * stride;
  }
  return positions;
}

std::vector<Value> WindowsAsGather(const Replacement& r) {
  const Value x = r.inputs[0];
  const WindowSteps steps = WindowSteps::Of(r.node);
  const int64_t first = -std::ssize(steps.strides);
  const Value flat = Reshape(x, Concat({ShapeOf(x, 0, first), ElementCount(x, first)}, 0));
  return {Gather(flat, WindowPositions(ShapeOf(x, first), r.inputs[1], steps), -1)};
}

std::vector<Value> SumWindowsAsScatter(const Replacement& r) {
  const Value x = r.inputs[0];
  const Value sizes = r.inputs[1];
  const WindowSteps steps = WindowSteps::Of(r.node);
  const int count = static_cast<int>(steps.strides.size());
  if (x.rank() < 0)
    return {
        r.builder.Fail(Unsupported(r.node.Describe(), ": the rank of its input must be known"))};
  const int axis = x.rank() - 2 * count;
  const Value positions = WindowPositions(sizes, ShapeOf(x, axis, axis + count), steps);
  return {Reshape(AddAlongAxis(x, axis, positions, Apply("ReduceProd", {sizes})),
                  Concat({ShapeOf(x, 0, axis), sizes}, 0))};
}

}  // namespace

absl::Status WindowSteps::Check(size_t axes) const {
  for (const Ints& list : {strides, dilations}) {
    if (axes == 0 || list.size() != axes)
      return Invalid(
          "strides and dilations need one entry for each axis that the window slides on");
    if (std::ranges::min(list) < 1 || std::ranges::max(list) > INT32_MAX)
      return Invalid("strides and dilations must be from 1 to ", INT32_MAX);
  }
  return absl::OkStatus();
}

absl::StatusOr<Dim> WindowSteps::Count(size_t axis, const Dim& size, const Dim& window) const {
  if (window.size && (window.size < 1 || window.size > INT32_MAX))
    return Invalid("a window cannot have the size ", *window.size);
  if (!size.size || !window.size) return Dim();
  const int64_t extent = (*window.size - 1) * dilations[axis] + 1;
  if (extent > *size.size)
    return Invalid("a window that spans ", extent, " does not fit the padded size ", *size.size);
  return Dim((*size.size - extent) / strides[axis] + 1);
}

Value Windows(Value x, Value window, const WindowSteps& steps) {
  return Apply("Windows", {x, window}, steps.ToAttributes());
}

Value SumWindows(Value windows, Value sizes, const WindowSteps& steps) {
  return Apply("SumWindows", {windows, sizes}, steps.ToAttributes());
}

void DefineWindowOps(Registry& registry) {
  OpDef op = {.name = "Windows",
              .domain = std::string(kInternalDomain),
              .types = kRealTypes,
              .inputs = {{"X"}, {.name = "sizes", .types = kInt64, .by_value = true}},
              .attributes = WindowSteps().ToAttributes(),
              .shape_rule = WindowsRule,
              .batch_rule = SlidingBatch<1>,
              .lower = LowerSingleElements,
              .export_as = WindowsAsGather};
  Define(registry, op);
  op.name = "SumWindows";
  op.types = kFloatTypes;
  op.shape_rule = SumWindowsRule;
  op.batch_rule = SlidingBatch<2>;
  op.export_as = SumWindowsAsScatter;
  Define(registry, op);
}

}  // namespace cofactor
