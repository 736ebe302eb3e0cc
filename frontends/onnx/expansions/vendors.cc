// What scikit-learn's converter and ONNX Runtime's users write outside the standard domain.
#include "cofactor/frontends/onnx/expansions/expansion.h"

namespace cofactor {
namespace {

Expanded MicrosoftInverse(const Call& c) { return ApplyAll("Inverse", c.inputs, {}, true)[0]; }

// scikit-learn's converter writes `lower` for any matrix, so it means nothing.
Expanded MicrosoftSolve(const Call& c) {
  const Value a = c.Flag("transposed") ? Einsum("...ij->...ji", {c[0]}) : c[0];
  return ApplyAll("Solve", {a, c[1]}, {}, true)[0];
}

// From the differences themselves: |a|² − 2a·b + |b|² would cancel for near points.
Expanded PairwiseDistances(const Call& c) {
  const Value b =
      RequireEqual(c[1], ShapeOf(c[0], 1), ShapeOf(c[1], 1), "A and B differ in their columns");
  const Value differences = Unsqueeze(c[0], {1}) - b;
  return c.Text("metric") == "euclidean" ? L2Norm(differences, {2})
                                         : Sum(differences * differences, {2});
}

Expanded ArrayFeatureExtractor(const Call& c) {
  const Value rows = c[0].rank() == 1 ? Unsqueeze(c[0], {0}) : c[0];
  return Gather(rows, Reshape(c[1], ElementCount(c[1])), -1);
}

// The result is float32 for any input.
Expanded Scaler(const Call& c) {
  const Value x = c[0].dtype() == kFloat64 ? c[0] : Cast(c[0], kFloat32);
  const auto list = [&](const char* name) {
    return c.node.builder.Constant(Tensor::Vector(c.Get<std::vector<double>>(name)).As(x.dtype()));
  };
  return Cast((x - list("offset")) * list("scale"), kFloat32);
}

}  // namespace

Expansions VendorExpansions() {
  return {
      {"com.microsoft::Inverse", kInexactTypes, {1}, {}, MicrosoftInverse},
      {"com.microsoft::Solve",
       kInexactTypes,
       {2},
       {{"lower", 0}, {"transposed", 0}},
       MicrosoftSolve},
      {"com.microsoft::CDist",
       kFloatTypes,
       {2},
       {{"metric", "sqeuclidean|euclidean"}},
       PairwiseDistances,
       Bounds{2}},
      {"ai.onnx.ml::ArrayFeatureExtractor",
       kAllTypes,
       {2},
       {},
       ArrayFeatureExtractor,
       Bounds{1, kUnlimited}},
      {"ai.onnx.ml::Scaler",
       kFloat32 | kFloat64 | kIndexTypes,
       {1},
       {{"offset", std::vector{0.0}}, {"scale", std::vector{1.0}}},
       Scaler},
  };
}

}  // namespace cofactor
