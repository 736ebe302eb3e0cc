// GridSample, AffineGrid and Resize.
#include "cofactor/ops/nn/sampling.h"

#include "cofactor/frontends/onnx/expansions/expansion.h"

namespace cofactor {
namespace {

// Before opset 20 the modes were called "bilinear" and "bicubic".
Expanded GridSampleOfAnyOpset(const Call& c) {
  const std::string mode = c.Text("mode").substr(c.Text("mode").starts_with("bi") ? 2 : 0);
  return GridSample(c[0], c[1], {mode, c.Text("padding_mode"), c.Flag("align_corners")});
}

Expanded AffineGrid(const Call& c) {
  const Value theta = c[0];
  const int64_t count = theta.dim(1).size.value_or(c[1].dim(0).size.value_or(0) - 2);
  if (count != 2 && count != 3) return Invalid("theta must be known to have 2 or 3 rows");
  const Value checked = RequireEqual(theta, Concat({ShapeOf(theta, 1), ShapeOf(c[1])}, 0),
                                     c.node.builder.Vector({count, count + 1, count + 2}),
                                     "theta and size differ in their number of axes");
  // [batch, 1 for each spatial axis, coordinates]
  const auto column = [&](int64_t j) {
    return Unsqueeze(Gather(checked, ScalarLike(c[1], j), 2), AxisRange(1, 1 + count));
  };
  Value grid = column(count);
  for (int64_t j = 0; j < count; ++j) {
    const Value size = Gather(c[1], c.Size(-1 - j));
    const Value i = Cast(Iota(size), theta.dtype());
    const Value n = Cast(size, theta.dtype());
    const Value coordinate =
        (c.Flag("align_corners") ? 2 * i / Maximum(n - 1, 1) : (2 * i + 1) / n) - 1;
    grid = grid + WithTrailingAxes(coordinate, j + 1) * column(j);
  }
  return grid;
}

// One axis of a Resize. The numbers are float64 vectors of one element.
struct ResizedAxis {
  int64_t axis;
  Value input_size;
  Value exact_size;  // the input's times the scale
  Value size;        // that, as a whole int64 number
  Value roi_start, roi_end;
};

// Where each element of the result lies in the input.
Value SourcePositions(const ResizedAxis& a, const std::string& mode) {
  const Value i = Cast(Iota(a.size), kFloat64);
  const Value size = Cast(a.size, kFloat64);
  const Value is_single = Less(size, 2);
  const Value centre = (i + 0.5) * a.input_size / a.exact_size;
  if (mode == "asymmetric") return i * a.input_size / a.exact_size;
  if (mode == "align_corners") return Where(is_single, 0, i * (a.input_size - 1) / (size - 1));
  if (mode == "tf_half_pixel_for_nn") return centre;
  if (mode == "pytorch_half_pixel") return Where(is_single, 0, centre - 0.5);
  if (mode == "half_pixel_symmetric")
    return centre - 0.5 + a.input_size / 2 * (1 - size / a.exact_size);
  if (mode == "half_pixel") return centre - 0.5;
  const Value fraction = Where(is_single, 0.5, i / (size - 1));
  return (a.roi_start + fraction * (a.roi_end - a.roi_start)) * (a.input_size - 1);
}

Value NearestPositions(const Call& c, const ResizedAxis& a, Value x) {
  if (c.node.opset < 11) return Where(Less(a.exact_size, a.input_size), Ceil(x), Floor(x));
  const std::string& mode = c.Text("nearest_mode");
  if (mode == "round_prefer_floor") return Ceil(x - 0.5);
  if (mode == "round_prefer_ceil") return Floor(x + 0.5);
  return mode == "floor" ? Floor(x) : Ceil(x);
}

// [size, taps]. To antialias, the kernel is stretched to the distance between the new elements.
Taps ResizeTaps(const Call& c, const ResizedAxis& a, Value x) {
  const bool cubic = c.Text("mode") == "cubic";
  const Value stretch =
      c.Flag("antialias") ? Maximum(a.input_size / Maximum(a.exact_size, 1), 1) : ScalarLike(x, 1);
  const Value reach = Ceil(stretch * (cubic ? 2 : 1));
  x = Unsqueeze(x, {1});
  const Value positions = Floor(x) + 1 - reach + Cast(Iota(Cast(2 * reach, kInt64)), kFloat64);
  const Value distance = Abs(positions - x) / stretch;
  Value weights = cubic ? CubicWeight(distance, c.Float("cubic_coeff_a")) : Relu(1 - distance);
  if (c.Flag("exclude_outside"))
    weights = Where(And(Greater(positions, -1), Less(positions, a.input_size)), weights, 0);
  return {positions, weights / Sum(weights, {1}, true)};
}

Value ResizeAlong(const Call& c, const ResizedAxis& a, Value x, Value source) {
  const auto gather = [&](Value positions) {
    return Gather(x, FoldPositions(Cast(positions, kInt64), SizeAlong(x, a.axis), Border::kEdge),
                  a.axis);
  };
  if (c.Text("mode") == "nearest") return gather(NearestPositions(c, a, source));
  const Taps taps = ResizeTaps(c, a, source);
  const Value weights = WithTrailingAxes(Cast(taps.weights, x.dtype()), c[0].rank() - 1 - a.axis);
  return Sum(gather(taps.positions) * weights, {a.axis + 1});
}

// The axes that may change. Before opset 11 the inputs are X and scales.
absl::StatusOr<std::vector<ResizedAxis>> ResizedAxes(const Call& c, bool crops) {
  const auto given = [](Value list) { return list && list.dim(0).size != 0 ? list : Value(); };
  const Value scales = given(c[c.node.opset < 11 ? 1 : 2]);
  const Value sizes = given(c[3]);
  if (!scales == !sizes) return Invalid("it needs either scales or sizes");
  if (crops && !given(c[1])) return Invalid("tf_crop_and_resize needs roi");
  const Ints stated = c.Has("axes") ? c.Get<Ints>("axes") : AxisRange(0, c[0].rank());
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<int> axes, NormalizeAxes(stated, c[0].rank()));
  const int64_t count = std::ssize(axes);
  const Value old_sizes = Gather(ShapeOf(c[0]), c.node.builder.Vector(stated));
  const Value list = RequireEqual(scales ? scales : sizes, ShapeOf(scales ? scales : sizes),
                                  c.Size(count), "scales or sizes needs an entry for each axis");

  const Value input_sizes = Cast(old_sizes, kFloat64);
  Value exact = Cast(list, kFloat64);
  Value whole = list;
  const std::string& policy = c.Text("keep_aspect_ratio_policy");
  if (scales) {
    exact = Require(exact, Greater(list, 0), "scales must be positive") * input_sizes;
    exact =
        Cast(Cast(exact, kFloat32), kFloat64);  // so that 10 times 0.7 is 7, and 18 times ⅓ is 6
    whole = Cast(exact, kInt64);
  } else if (policy != "stretch") {
    exact = input_sizes *
            (policy == "not_larger" ? Min(exact / input_sizes) : Max(exact / input_sizes));
    whole = Cast(exact + 0.5, kInt64);
  }
  const Tensor known_scales = scales.info().constant;
  std::vector<ResizedAxis> resized;
  for (int64_t i = 0; i < count; ++i) {
    const auto entry = [&](Value values, int64_t offset = 0) {
      return Gather(values, c.Size(i + offset));
    };
    const Value size = entry(whole);
    const Dim old_size = c[0].dim(axes[i]);
    const bool stays = std::ssize(known_scales.values<float>()) == count
                           ? known_scales.values<float>()[i] == 1
                           : size.info().elements && old_size.SameAs(size.info().elements->front());
    if (stays && !crops) continue;
    const auto roi = [&](int64_t offset) {
      return crops ? Cast(entry(c[1], offset), kFloat64) : Value();
    };
    resized.push_back({axes[i], entry(input_sizes), entry(exact), size, roi(0), roi(count)});
  }
  return resized;
}

Expanded Resize(const Call& c) {
  const std::string mode =
      c.node.opset < 11 ? "asymmetric" : c.Text("coordinate_transformation_mode");
  const bool crops = mode == "tf_crop_and_resize";
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, ResizedAxes(c, crops));
  const DType dtype = c[0].dtype();
  const bool rounds = c.Text("mode") != "nearest" && !kInexactTypes.Has(dtype);
  Value y = rounds ? Cast(c[0], kFloat64) : c[0];
  Value is_outside;
  for (const ResizedAxis& a : axes) {
    const Value source = SourcePositions(a, mode);
    y = ResizeAlong(c, a, y, source);
    if (!crops) continue;
    const Value beyond = WithTrailingAxes(Or(Less(source, 0), Greater(source, a.input_size - 1)),
                                          c[0].rank() - 1 - a.axis);
    is_outside = is_outside ? Or(is_outside, beyond) : beyond;
  }
  if (is_outside) y = Where(is_outside, c.Float("extrapolation_value"), y);
  return rounds ? Cast(Round(y), dtype) : y;
}

}  // namespace

Expansions SamplingExpansions() {
  const Attributes resize = {
      {"antialias", 0},
      {"axes", Ints()},
      {"coordinate_transformation_mode",
       "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
       "tf_crop_and_resize|tf_half_pixel_for_nn"},
      {"cubic_coeff_a", -0.75},
      {"exclude_outside", 0},
      {"extrapolation_value", 0.0},
      {"keep_aspect_ratio_policy", "stretch|not_larger|not_smaller"},
      {"mode", "nearest|linear|cubic"},
      {"nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil"}};
  const Attributes grid_sample = {{"align_corners", 0},
                                  {"mode", "linear|nearest|cubic|bilinear|bicubic"},
                                  {"padding_mode", "zeros|border|reflection"}};
  return {
      {"GridSample", kFloatTypes, {2}, grid_sample, GridSampleOfAnyOpset, Bounds{3, kUnlimited}},
      {"AffineGrid", kFloatTypes, {2}, {{"align_corners", 0}}, AffineGrid, Bounds{3}},
      {"Resize", kNumberTypes, {1, 4}, resize, Resize, Bounds{1, kUnlimited}},
      {"Upsample", kNumberTypes, {2}, resize, Resize, Bounds{1, kUnlimited}}};
}

}  // namespace cofactor
