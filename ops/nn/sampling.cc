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
  if (mode.ends_with("linear"))
    return {Concat({below, below + 1}, -1), Concat({below + 1 - x, x - below}, -1)};
  const Value positions = Concat({below - 1, below, below + 1, below + 2}, -1);
  return {positions, CubicWeight(Abs(x - positions), -0.75)};
}

// The channels go last, so that each tap is a row of a matrix.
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

std::vector<Value> BilinearByGather(const Replacement& r) {
  return {SampleByGather(r.inputs[0], r.inputs[1],
                         {.padding_mode = r.node.Flag("zeros") ? "zeros" : "border",
                          .align_corners = r.node.Flag("align_corners")})};
}

// The kernels hold a pixel's offset in a float.
std::vector<Value> LowerUnusualImages(const Replacement& r) {
  const int64_t pixels = r.inputs[0].shape()[2] * r.inputs[0].shape()[3];
  return pixels > 0 && pixels <= 1 << 24 ? std::vector<Value>() : BilinearByGather(r);
}

absl::Status BilinearSampleRule(ShapeContext& context) {
  const Dims& x = context.dims(0);
  return context.SetDims({x[0], x[1], context.dims(1)[1]});
}

}  // namespace

Value CubicWeight(Value d, double a) {
  const Value near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Value far = ((d - 5) * d + 8) * d * a - 4 * a;
  return Where(Greater(d, 1), Where(Less(d, 2), far, 0), near);
}

Value SampleAt(Value x, Value points, const Sampling& sampling) {
  if (x.rank() != 4 || x.dtype() != points.dtype() || !sampling.mode.ends_with("linear") ||
      sampling.padding_mode == "reflection")
    return SampleByGather(x, points, sampling);
  return Apply("BilinearSample", {x, points},
               {{"align_corners", int64_t{sampling.align_corners}},
                {"zeros", int64_t{sampling.padding_mode == "zeros"}}});
}

void DefineBilinearSample(Registry& registry) {
  Define(registry, {.name = "BilinearSample",
                    .domain = std::string(kInternalDomain),
                    .types = kFloatTypes,
                    .inputs = {{"X"}, {"points"}},
                    .attributes = {{"align_corners", 0}, {"zeros", 1}},
                    .shape_rule = BilinearSampleRule,
                    .lower = LowerUnusualImages,
                    .export_as = BilinearByGather});
}

}  // namespace cofactor
