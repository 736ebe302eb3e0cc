// What scikit-learn's converter and ONNX Runtime's users write in the domain com.microsoft.
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/control/control.h"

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
  const auto distances = [&](Value a) {
    const Value differences = Unsqueeze(a, {-2}) - b;
    return c.Text("metric") == "euclidean" ? L2Norm(differences, {-1})
                                           : Sum(differences * differences, {-1});
  };
  // Long rows go one at a time, or their differences would need far more memory than the result.
  constexpr int64_t kShortRow = 16;
  if (Merge(c[0].dim(1), b.dim(1)).size.value_or(INT64_MAX) <= kShortRow) return distances(c[0]);
  const Value rows =
      Scan({}, {c[0]}, [&](const std::vector<Value>&, const std::vector<Value>& row) {
        return std::vector{distances(row[0])};
      })[0];
  return Reshape(rows, Concat({SizeAlong(c[0], 0), SizeAlong(b, 0)}, 0));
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

  };
}

}  // namespace cofactor
