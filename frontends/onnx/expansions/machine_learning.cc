// The domain ai.onnx.ml, as far as scikit-learn's linear models and their preprocessing need it.
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

using Floats = std::vector<double>;

// These operators compute in float64 for that type and otherwise in float32, which they also give.
Value Features(const Call& c) { return c[0].dtype() == kFloat64 ? c[0] : Cast(c[0], kFloat32); }

Value FloatList(const Call& c, const char* attribute, Value like) {
  return c.node.builder.Constant(Tensor::Vector(c.Get<Floats>(attribute)).As(like.dtype()));
}

Expanded ArrayFeatureExtractor(const Call& c) {
  const Value rows = c[0].rank() == 1 ? Unsqueeze(c[0], {0}) : c[0];
  return Gather(rows, Reshape(c[1], ElementCount(c[1])), -1);
}

Expanded Scaler(const Call& c) {
  const Value x = Features(c);
  return Cast((x - FloatList(c, "offset", x)) * FloatList(c, "scale", x), kFloat32);
}

Expanded Normalizer(const Call& c) {
  const Value x = Features(c);
  const Value norm = c.Text("norm") == "MAX"  ? Max(x, {-1}, true)
                     : c.Text("norm") == "L1" ? Sum(Abs(x), {-1}, true)
                                              : L2Norm(x, {-1}, true);
  return Cast(x / Where(Equal(norm, 0), 1, norm), kFloat32);
}

Expanded Imputer(const Call& c) {
  const double missing = c.Float("replaced_value_float");
  return Where(std::isnan(missing) ? IsNan(c[0]) : Equal(c[0], missing),
               FloatList(c, "imputed_value_floats", c[0]), c[0]);
}

// [rows, count]. The coefficients of one score lie together.
Value LinearScores(const Call& c, int64_t count) {
  const Value x = c[0].rank() == 1 ? Unsqueeze(Features(c), {0}) : Features(c);
  const Value weights = Reshape(FloatList(c, "coefficients", x), Shape{count, -1});
  const Value scores = MatMul(x, MatrixTranspose(weights));
  if (c.Get<Floats>("intercepts").empty()) return scores;
  return scores + Reshape(FloatList(c, "intercepts", x), Shape{count});
}

Value PostTransform(const Call& c, Value scores) {
  const std::string& kind = c.Text("post_transform");
  if (kind == "LOGISTIC") scores = Sigmoid(scores);
  return Cast(kind == "SOFTMAX" ? Apply("Softmax", {scores}) : scores, kFloat32);
}

Expanded LinearRegressor(const Call& c) {
  if (c.Int("targets") < 1) return Invalid("targets must be positive");
  return PostTransform(c, LinearScores(c, c.Int("targets")));
}

// The label is that of the first of the highest scores.
Expanded LinearClassifier(const Call& c) {
  const Ints& labels = c.Get<Ints>("classlabels_ints");
  if (c.Has("classlabels_strings"))
    return Unsupported("labels that are strings are not supported: encode them as integers");
  if (labels.size() < 2 || c.Get<Floats>("intercepts").size() != labels.size())
    return Unsupported("anything but one intercept for each class is not supported");
  const Value scores = LinearScores(c, std::ssize(labels));
  const Value is_highest = Or(Equal(scores, Max(scores, {1}, true)), IsNan(scores));
  const Value best = Min(Where(is_highest, Iota(scores, 1), INFINITY), {1});
  return std::vector{Gather(c.node.builder.Vector(labels), best), PostTransform(c, scores)};
}

}  // namespace

Expansions MachineLearningExpansions() {
  constexpr TypeSet kFeatures = kFloat32 | kFloat64 | kIndexTypes;
  constexpr Bounds kRows = {1, 2};
  const auto linear = [](Attributes attributes) {
    attributes.insert({{"coefficients", Floats()},
                       {"intercepts", Floats()},
                       {"post_transform", "NONE|LOGISTIC|SOFTMAX"}});
    return attributes;
  };
  return {
      {"ai.onnx.ml::ArrayFeatureExtractor",
       kAllTypes,
       {2},
       {},
       ArrayFeatureExtractor,
       Bounds{1, kUnlimited}},
      {"ai.onnx.ml::Binarizer",
       kFeatures,
       {1},
       {{"threshold", 0.0}},
       [](const Call& c) {
         return Cast(Greater(Features(c), c.Float("threshold")), c[0].dtype());
       }},
      {"ai.onnx.ml::Imputer",
       kFloat32 | kFloat64,
       {1},
       {{"imputed_value_floats", Floats()}, {"replaced_value_float", 0.0}},
       Imputer,
       {},
       {"imputed_value_floats"}},
      {"ai.onnx.ml::LinearClassifier",
       kFeatures,
       {1},
       linear({{"classlabels_ints", Ints()}, {"classlabels_strings", ""}, {"multi_class", 0}}),
       LinearClassifier,
       kRows},
      {"ai.onnx.ml::LinearRegressor",
       kFeatures,
       {1},
       linear({{"targets", 1}}),
       LinearRegressor,
       kRows},
      {"ai.onnx.ml::Normalizer", kFeatures, {1}, {{"norm", "MAX|L1|L2"}}, Normalizer},
      {"ai.onnx.ml::Scaler",
       kFeatures,
       {1},
       {{"offset", Floats{0.0}}, {"scale", Floats{1.0}}},
       Scaler},
  };
}

}  // namespace cofactor
