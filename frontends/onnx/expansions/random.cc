#include "cofactor/ops/random/random.h"

#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/control/control.h"

namespace cofactor {
namespace {

std::optional<double> SeedOf(const Call& c) {
  if (!c.Has("seed")) return {};
  return c.node.op == "Dropout" ? static_cast<double>(c.Int("seed")) : c.Float("seed");
}

absl::StatusOr<DType> ResultType(const Call& c, TypeSet allowed, DType otherwise) {
  const int64_t wanted = c.Has("dtype") ? c.Int("dtype") : int64_t{otherwise};
  for (const DType dtype : allowed.List()) {
    if (dtype == wanted) return dtype;
  }
  return Invalid("its dtype must be one of ", allowed.ToString());
}

// With an input, the result is like that.
Expanded RandomTensor(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const DType dtype,
                            ResultType(c, kFloatTypes, c[0] ? c[0].dtype() : kFloat32));
  const Value shape = c[0] ? ShapeOf(c[0]) : c.node.builder.Vector(c.Get<Ints>("shape"));
  const auto moved = [](Value x, double scale, double shift) {
    if (scale != 1) x = x * scale;
    return shift != 0 ? x + shift : x;
  };
  if (c.attributes.contains("mean"))
    return moved(RandomNormal(shape, dtype, SeedOf(c)), c.Float("scale"), c.Float("mean"));
  return moved(RandomUniform(shape, dtype, SeedOf(c)), c.Float("high") - c.Float("low"),
               c.Float("low"));
}

Value UniformLike(const Call& c, Value x) {
  return RandomUniform(ShapeOf(x), ComputedTypeOf(x.dtype()), SeedOf(c));
}

Expanded Bernoulli(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const DType dtype, ResultType(c, kRealTypes | kBool, c[0].dtype()));
  if (!kFloatTypes.Has(c[0].dtype())) return Invalid("the probabilities must be real floats");
  const Value p = Cast(c[0], ComputedTypeOf(c[0].dtype()));
  return Cast(Less(UniformLike(c, p), p), dtype);
}

// For each target, how many sums of its row, the last aside, are at most as large; by bisection.
Value CountUpTo(Value sums, Value targets) {
  const Value size = SizeAlong(sums, 1);
  const Value two = ScalarLike(size, 2);
  const Value halvings = Sum(Cast(Less(Pow(two, Iota(ScalarLike(size, 62))), size), kInt64));
  return For(halvings, {Cast(ZerosLike(targets), kInt64)},
             [&](Value i, const std::vector<Value>& count) {
               const Value more = Minimum(count[0] + Pow(two, halvings - 1 - i), size - 1);
               return std::vector{
                   Where(Greater(GatherElements(sums, more - 1, 1), targets), count[0], more)};
             })[0];
}

// The input has the logarithms of weights. In float64, small weights keep their share.
Expanded Multinomial(const Call& c) {
  COFACTOR_ASSIGN_OR_RETURN(const DType dtype, ResultType(c, kIndexTypes, kInt32));
  const Value logits = Cast(c[0], kFloat64);
  const Value sums = CumSum(Exp(logits - Max(logits, {1}, true)), 1);
  const Value total = Max(sums, {1}, true);
  const Value shape = Concat({SizeAlong(sums, 0), c.Size(c.Int("sample_size"))}, 0);
  const Value targets =
      RandomUniform(shape, kFloat64, SeedOf(c)) *
      Require(total, Greater(Min(total), 0),
              "each row needs a positive weight, and none that is NaN or infinite");
  return Cast(CountUpTo(sums, targets), dtype);
}

Expanded Dropout(const Call& c) {
  const Value x = c[0];
  const DType of_mask = c.node.opset < 10 ? c.node.inputs[0].dtype() : kBool;
  const Branch keep_all = [&] {
    return std::vector{x, Expand(c.node.builder.Scalar(1, of_mask), ShapeOf(x))};
  };
  if (!c[2]) return keep_all();
  const Branch drop = [&] {
    Value ratio = c[1] ? Cast(Reshape(c[1], Shape()), x.dtype()) : ScalarLike(x, 0.5);
    ratio = Require(ratio, And(Not(Less(ratio, 0)), Less(ratio, 1)), "the ratio must be in [0, 1)");
    const Value kept = Not(Less(UniformLike(c, x), ratio));
    return std::vector{x * Cast(kept, x.dtype()) / (1 - ratio), Cast(kept, of_mask)};
  };
  return If(c[2], drop, keep_all);
}

}  // namespace

Expansions RandomExpansions() {
  Expansions all = {
      {"Bernoulli", kAllTypes, {1}, {{"dtype", 0}, {"seed", 0.0}}, Bernoulli},
      {"Dropout", kFloatTypes, {1, 3}, {{"seed", 0}}, Dropout},
      {"Multinomial",
       kFloatTypes,
       {1},
       {{"dtype", 0}, {"sample_size", 1}, {"seed", 0.0}},
       Multinomial,
       Bounds{2}},
  };
  const std::map<std::string, Attributes> kinds = {
      {"RandomNormal", {{"mean", 0.0}, {"scale", 1.0}}},
      {"RandomUniform", {{"low", 0.0}, {"high", 1.0}}}};
  for (auto [name, attributes] : kinds) {
    attributes.insert({{"dtype", 0}, {"seed", 0.0}});
    all.push_back({name + "Like", kAllTypes, {1}, attributes, RandomTensor});
    attributes["shape"] = Ints();
    all.push_back({name, kAllTypes, {0}, attributes, RandomTensor, {}, {"shape"}});
  }
  return all;
}

}  // namespace cofactor
