#include "cofactor/autograd/ties.h"

#include "cofactor/ops/batch.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

namespace {

double TieWidth(DType dtype) { return 4 * EpsilonOf(ComputedTypeOf(dtype)); }

Value AtMost(Value a, Value b) { return Not(Greater(a, b)); }

}  // namespace

Value IsOnlyRounding(Value magnitudes, Value sizes) {
  return AtMost(magnitudes, sizes * std::sqrt(EpsilonOf(sizes.dtype())));
}

Value Gaps::BetweenPairs(Value terms, Value gaps, Value present) const {
  const auto both = [](Value row) { return row + MatrixTranspose(row); };
  return terms * Cast(Reciprocals(Abs(terms), gaps, present, both), terms.dtype());
}

Value Gaps::FromZero(Value terms, Value present) const {
  const Value magnitudes = Max(Abs(terms), {-2}, true);
  return terms *
         Cast(Reciprocals(magnitudes, w_, present, [](Value row) { return row; }), terms.dtype());
}

Value Gaps::Reciprocals(Value magnitudes, Value gaps, Value present, Value (*spread)(Value)) const {
  const Value distances = Abs(gaps);
  const Value sizes = spread(sizes_);
  Value is_rounding = IsOnlyRounding(magnitudes, sizes);
  Value vanishes = is_rounding;
  if (dw_) {
    // The limit is then about as large as dw, and a quotient is good if its error is far smaller.
    is_rounding = AtMost(magnitudes + distances * Max(Abs(dw_), {-1}, true),
                         sizes * std::pow(EpsilonOf(sizes.dtype()), 2.0 / 3));
    vanishes = Equal(sizes + spread(Abs(dw_)), 0);
  }
  const Value widths = Cast(Abs(w_), ComputedTypeOf(distances.dtype())) * TieWidth(w_.dtype());
  const Value blur = Max(widths, {-1}, true) * Cast(ShapeOf(w_, -1), widths.dtype());
  const auto within = [&](Value width) { return AtMost(Cast(distances, width.dtype()), width); };
  const Value undivided =
      Or(Not(present), Or(within(spread(widths) / 2), And(within(blur), is_rounding)));
  const Value limits = Where(Or(Not(present), vanishes), 0, ScalarLike(gaps, NAN));
  return Where(undivided, limits, 1 / Where(undivided, 1, gaps));
}

std::string DescribeTie(const Node& node, std::span<const Tensor> outputs) {
  const bool singular = node.op->name == "Svd";
  if (!singular && node.op->name != "Eigh" && node.op->name != "Eig") return "";
  const Tensor& given = outputs[singular ? 1 : 0];
  const absl::StatusOr<Tensor> wide = given.As(kComplex128);
  const int64_t n = given.shape().back();
  const Shape batch = BatchOf(given.shape(), 1);
  for (int64_t item = 0; wide.ok() && item < Product(batch); ++item) {
    const auto w = wide->values<std::complex<double>>().subspan(item * n, n);
    double largest = 0;
    for (const auto value : w) largest = std::max(largest, std::abs(value));
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = i + 1; j < n; ++j) {
        if (!(std::abs(w[i] - w[j]) <= static_cast<double>(n) * TieWidth(given.dtype()) * largest))
          continue;
        return absl::StrCat(singular ? "singular values " : "eigenvalues ", i, " and ", j,
                            batch.empty() ? "" : " of matrix " + ToString(Unravel(item, batch)),
                            " tie");
      }
    }
  }
  return "";
}

}  // namespace cofactor
