#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/shape/windows.h"

namespace cofactor {
namespace {

// What the statistics are taken of: x, in float64 if `stash_type` asks for that.
Value Stashed(const Call& c, Value x) {
  return c.Int("stash_type") == kFloat64 ? Cast(x, kFloat64) : x;
}

// Parameters that start at the axis of the channels, shaped to broadcast with x.
Value PerChannel(Value parameters, Value x) {
  return WithTrailingAxes(Cast(parameters, x.dtype()),
                          x.rank() - 1 - std::max(parameters.rank(), 1));
}

Expanded LayerNormalizationWithStatistics(const Call& c) {
  const Value x = Stashed(c, c[0]);
  const auto like_x = [&](Value parameters) {
    return parameters ? Stashed(c, parameters) : parameters;
  };
  const Value y =
      Cast(LayerNormalization(x, like_x(c[1]), like_x(c[2]), c.Int("axis"), c.Float("epsilon")),
           c[0].dtype());
  if (c.node.output_names.size() < 2) return y;
  COFACTOR_ASSIGN_OR_RETURN(const int axis, AxisOf(c[0], c.Int("axis")));
  const Moments moments(x, AxesFrom(axis, x.rank()));
  const auto as_stashed = [&](Value v) {
    return Apply("Cast", {v}, {{"to", c.Int("stash_type")}});
  };
  return std::vector{y, as_stashed(moments.mean),
                     as_stashed(1 / Sqrt(moments.variance + c.Float("epsilon")))};
}

Expanded RmsNormalization(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(c.Int("axis"), c[0].rank()));
  const Value x = Stashed(c, c[0]);
  const Value mean_square = Mean(x * x, AxesFrom(axis, c[0].rank()), true);
  return Cast(x / Sqrt(mean_square + c.Float("epsilon")), c[1].dtype()) * c[1];
}

// Takes each group of channels of each item to mean 0 and variance 1.
Value StandardizeGroups(Value x, Value groups, double epsilon) {
  const Value channels = SizeAlong(x, 1);
  const Value length = channels / groups * ElementCount(x, 2);
  const Value whole = RequireEqual(x, channels / groups * groups, channels,
                                   "num_groups does not divide the channels");
  const Value rows = Reshape(whole, Concat({SizeAlong(x, 0), groups, length}, 0));
  return LayerNormalization(rows, Expand(ScalarLike(x, 1), length), {}, -1, epsilon);
}

Expanded GroupNormalization(const Call& c) {
  if (c.Int("num_groups") < 1) return Invalid("num_groups must be positive");
  const Value x = c[0];
  Value y = Cast(StandardizeGroups(Stashed(c, x), c.Size(c.Int("num_groups")), c.Float("epsilon")),
                 x.dtype());
  // Before opset 21 there is a scale and a bias for each group, and then for each channel.
  if (c.node.opset >= 21) y = Reshape(y, ShapeOf(x));
  return Reshape(y * PerChannel(c[1], y) + PerChannel(c[2], y), ShapeOf(x));
}

Expanded InstanceNormalization(const Call& c) {
  const Value x = c[0];
  const Value y =
      LayerNormalization(x, Expand(ScalarLike(x, 1), ShapeOf(x, 2)), {}, 2, c.Float("epsilon"));
  return y * PerChannel(c[1], x) + PerChannel(c[2], x);
}

// Where `spatial` is 0 the parameters have more axes, and broadcast all the same.
Expanded BatchNormalization(const Call& c) {
  const Value x = c[0];
  const auto normalized = [&](Value deviations, Value variance) {
    return deviations * (PerChannel(c[1], x) / Sqrt(variance + c.Float("epsilon"))) +
           PerChannel(c[2], x);
  };
  if (!c.Flag("training_mode")) return normalized(x - PerChannel(c[3], x), PerChannel(c[4], x));
  Ints axes = AxisRange(2, x.rank());
  axes.push_back(0);
  const Moments moments(x, axes);
  const auto running = [&](size_t input, Value current) {
    const double momentum = c.Float("momentum");
    const Value mixed =
        Cast(c[input], x.dtype()) * momentum + Reshape(current, ShapeOf(c[input])) * (1 - momentum);
    return Cast(mixed, c.node.inputs[input].dtype());
  };
  return std::vector{normalized(moments.deviations, moments.variance), running(3, moments.mean),
                     running(4, moments.variance)};
}

Expanded MeanVarianceNormalization(const Call& c) {
  const Moments moments(c[0], c.Get<Ints>("axes"));
  return moments.deviations / (Sqrt(moments.variance) + c.Float("epsilon"));
}

Expanded LpNormalization(const Call& c) {
  if (c.Int("p") != 1 && c.Int("p") != 2) return Invalid("p must be 1 or 2");
  const Ints axes = {c.Int("axis")};
  const Value norm = c.Int("p") == 1 ? Sum(Abs(c[0]), axes, true) : L2Norm(c[0], axes, true);
  return c[0] / Where(Equal(norm, 0), 1, norm);
}

Expanded LocalResponseNormalization(const Call& c) {
  const int64_t size = c.Int("size");
  if (size < 1) return Invalid("size must be positive");
  const Value squares = PadAxis(MoveAxis(c[0] * c[0], 1, -1), -1, (size - 1) / 2, size / 2);
  const Value mean = MoveAxis(Mean(Windows(squares, c.Size(size), {{1}, {1}}), {-2}), -1, 1);
  return c[0] / Pow(c.Float("bias") + c.Float("alpha") * mean, c.Float("beta"));
}

}  // namespace

Expansions NormalizationExpansions() {
  const std::pair epsilon = {"epsilon", 1e-5F};
  const std::pair stash_type = {"stash_type", 1};
  constexpr Bounds kWithChannels = {2, kUnlimited};
  return {
      {"LayerNormalization",
       kFloatTypes,
       {2, 3},
       {{"axis", -1}, epsilon, stash_type},
       LayerNormalizationWithStatistics},
      {"RMSNormalization",
       kFloatTypes,
       {2},
       {{"axis", -1}, epsilon, stash_type},
       RmsNormalization,
       Bounds{1, kUnlimited}},
      {"GroupNormalization",
       kFloatTypes,
       {3},
       {{"num_groups", 0}, epsilon, stash_type},
       GroupNormalization,
       kWithChannels,
       {"num_groups"}},
      {"InstanceNormalization",
       kFloatTypes,
       {3},
       {epsilon},
       InstanceNormalization,
       Bounds{3, kUnlimited}},
      {"BatchNormalization",
       kFloatTypes,
       {5},
       {epsilon, {"momentum", 0.9F}, {"spatial", 1}, {"training_mode", 0}},
       BatchNormalization,
       Bounds{1, kUnlimited}},
      {"MeanVarianceNormalization",
       kFloatTypes,
       {1},
       {{"axes", Ints{0, 2, 3}}, {"epsilon", 1e-9}},
       MeanVarianceNormalization},
      {"LpNormalization", kFloatTypes, {1}, {{"axis", -1}, {"p", 2}}, LpNormalization},
      {"LRN",
       kFloatTypes,
       {1},
       {{"alpha", 1e-4F}, {"beta", 0.75}, {"bias", 1.0}, {"size", 0}},
       LocalResponseNormalization,
       kWithChannels,
       {"size"}},
  };
}

}  // namespace cofactor
