#include "cofactor/ops/nn/sampling.h"

#include <numeric>

#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/register.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

// Adds an axis for the taps.
Taps GridTaps(Value x, const std::string& mode) {
  x = Unsqueeze(x, {-1});
  if (mode == "nearest") return {Round(x), ScalarLike(x, 1)};
  const Value below = Floor(x);
  if (mode == "linear")
    return {Concat({below, below + 1}, -1), Concat({below + 1 - x, x - below}, -1)};
  const Value positions = Concat({below - 1, below, below + 1, below + 2}, -1);
  return {positions, CubicWeight(Abs(x - positions), -0.75)};
}

// From points [batch, count, coordinates] to [batch, channels, count]. The channels go last, so
// that each tap is a row of a matrix.
Value SampleByGather(Value x, Value points, const Sampling& sampling) {
  const int count = x.rank() - 2;
  const Value batch = SizeAlong(x, 0);
  const bool aligned = sampling.align_corners;
  const std::string& padding = sampling.padding_mode;
  const Border mirror = aligned ? Border::kReflect : Border::kSymmetric;

  // These are [batch, points, taps of the first axis, taps of the second, ...].
  Value rows = Unsqueeze(Iota(batch), {1});
  Value weights = ScalarLike(points, 1);
  Value is_inside = x.builder().Scalar(1, kBool);
  for (int axis = 0; axis < count; ++axis) {
    const Value size = SizeAlong(x, 2 + axis);
    const Value length = Cast(size, points.dtype());
    const Value unit = (Gather(points, ScalarLike(size, count - 1 - axis), 2) + 1) / 2;
    Value position = aligned ? unit * (length - 1) : unit * length - 0.5;
    for (int i = 0; i < axis; ++i) position = Unsqueeze(position, {-1});
    const Taps taps = GridTaps(position, sampling.mode);
    const Value wanted = Cast(taps.positions, kInt64);
    const Value inside =
        FoldPositions(wanted, size, padding == "reflection" ? mirror : Border::kEdge);
    is_inside = And(Unsqueeze(is_inside, {-1}), Equal(inside, wanted));
    rows = Unsqueeze(rows, {-1}) * size + inside;
    weights = Unsqueeze(weights, {-1}) * taps.weights;
  }
  const Value channels = SizeAlong(x, 1);
  const Value matrix =
      Reshape(MoveAxis(x, 1, -1), Concat({batch * ElementCount(x, 2), channels}, 0));
  const Value factors = Unsqueeze(Cast(weights, x.dtype()), {-1});
  Value samples = Gather(matrix, rows);
  if (padding == "zeros") samples = Where(Unsqueeze(is_inside, {-1}), samples, 0);
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 2);
  return Transpose(Sum(samples * factors, axes), {0, 2, 1});
}

std::vector<Value> LowerGridSample(const Replacement& r) {
  constexpr int64_t kMaxPixels = 1 << 24;  // the kernels hold a pixel's offset in a float
  const Value x = r.inputs[0];
  const Sampling how = Sampling::Of(r.node);
  const int64_t pixels = x.rank() == 4 ? x.shape()[2] * x.shape()[3] : 0;
  const bool has_kernel = r.device != DeviceKind::kGeneratedC && pixels > 0 &&
                          pixels <= kMaxPixels && x.dtype() == r.inputs[1].dtype() &&
                          how.mode == "linear" && how.padding_mode != "reflection";
  if (has_kernel || Registry::Default().IsOverridden(*r.node.op, r.device, x.dtype())) return {};
  return {GridSampleByGather(x, r.inputs[1], how)};
}

absl::Status GridSampleRule(ShapeContext& context) {
  const Sampling how = Sampling::Of(context.node());
  if (how.mode != "linear" && how.mode != "nearest" && how.mode != "cubic")
    return Invalid("there is no mode \"", how.mode, "\"");
  if (how.padding_mode != "zeros" && how.padding_mode != "border" &&
      how.padding_mode != "reflection")
    return Invalid("there is no padding_mode \"", how.padding_mode, "\"");
  const Dims& x = context.dims(0);
  if (x.size() < 3) return Invalid("X needs a batch, channels and a spatial axis");
  const Dims grid = context.input(1).type.dims.value_or(Dims(x.size()));
  if (grid.size() != x.size()) return Invalid("X and grid differ in rank");
  if (grid[0].Contradicts(x[0]) || grid.back().Contradicts(std::ssize(x) - 2))
    return Invalid("grid needs the batch of X, and a coordinate for each spatial axis");
  Dims y = {x[0], x[1]};
  y.insert(y.end(), grid.begin() + 1, grid.end() - 1);
  return context.SetDims(y);
}

Attributes AttributesOf(const Sampling& how) {
  return {{"mode", how.mode},
          {"padding_mode", how.padding_mode},
          {"align_corners", int64_t{how.align_corners}}};
}

}  // namespace

Value CubicWeight(Value d, double a) {
  const Value near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Value far = ((d - 5) * d + 8) * d * a - 4 * a;
  return Where(Greater(d, 1), Where(Less(d, 2), far, 0), near);
}

Value GridSample(Value x, Value grid, const Sampling& how) {
  return Apply("GridSample", {x, grid}, AttributesOf(how));
}

Value GridSampleByGather(Value x, Value grid, const Sampling& how) {
  const Value points = Reshape(
      grid,
      Concat({SizeAlong(x, 0), ElementCount(grid, 1, -1), x.builder().Vector({x.rank() - 2})}, 0));
  return Reshape(SampleByGather(x, points, how),
                 Concat({ShapeOf(x, 0, 2), ShapeOf(grid, 1, -1)}, 0));
}

void DefineGridSample(Registry& registry) {
  Define(registry, {.name = "GridSample",
                    .types = kFloatTypes,
                    .inputs = {{"X"}, {.name = "grid", .types = kFloatTypes, .any_rank = true}},
                    .attributes = AttributesOf(Sampling()),
                    .shape_rule = GridSampleRule,
                    .batch_rule = [](const NodeView& view) { return LeadingAxes(view, 1, 2); },
                    .lower = LowerGridSample});
}

}  // namespace cofactor
