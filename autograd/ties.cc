#include "cofactor/autograd/ties.h"

#include "cofactor/autograd/passes.h"
#include "cofactor/autograd/stop_gradient.h"
#include "cofactor/ops/batch.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {

namespace {

double TieWidth(DType dtype) { return 4 * EpsilonOf(ComputedTypeOf(dtype)); }

Value AtMost(Value a, Value b) { return Not(Greater(a, b)); }

// Takes a row to the sum, for each term, of the entries that take part in it.
Value Spread(const Division& division, Value row) {
  return division.from_zero ? row : row + MatrixTranspose(row);
}

Value Magnitudes(const Division& division, Value terms) {
  return division.from_zero ? Max(Abs(terms), {-2}, true) : Abs(terms);
}

}  // namespace

Value IsOnlyRounding(Value magnitudes, Value sizes) {
  return AtMost(magnitudes, sizes * std::sqrt(EpsilonOf(sizes.dtype())));
}

Value Gaps::IsWithin(const Division& division, double share, Value if_blurred) const {
  const Value own = Cast(Abs(w_), ComputedTypeOf(sizes_.dtype()));
  const Value distances = Cast(Abs(division.gaps), own.dtype());
  const Value blur =
      Max(own, {-1}, true) * TieWidth(w_.dtype()) * Cast(ShapeOf(w_, -1), own.dtype());
  const Value is_blurred = AtMost(distances, blur);
  return Or(AtMost(distances, Spread(division, own * (share / 2))),
            if_blurred ? And(is_blurred, if_blurred) : is_blurred);
}

Value Gaps::Reciprocals(const Division& division) const {
  const Value magnitudes = Magnitudes(division, division.terms);
  const Value sizes = Spread(division, sizes_);
  Value is_rounding = IsOnlyRounding(magnitudes, sizes);
  Value vanishes = is_rounding;
  if (dw_) {
    // The limit is then about as large as dw, and a quotient is good if its error is far smaller.
    is_rounding = AtMost(magnitudes + Abs(division.gaps) * Max(Abs(dw_), {-1}, true),
                         sizes * std::pow(EpsilonOf(sizes.dtype()), 2.0 / 3));
    vanishes = Equal(sizes + Spread(division, Abs(dw_)), 0);
  }
  const Value absent = Not(division.present);
  const Value undivided = Or(absent, IsWithin(division, TieWidth(w_.dtype()), is_rounding));
  const Value limits = Where(Or(absent, vanishes), 0, ScalarLike(division.gaps, NAN));
  return Cast(Where(undivided, limits, 1 / Where(undivided, 1, division.gaps)),
              division.terms.dtype());
}

// What comes from a later decomposition is held fixed, or the graph would grow by a factor with
// each. That changes no limit if the input of that decomposition is smooth, which WithLimits tests.
Values Gaps::AsFunctionsOf(Value moved, const Values& built) const {
  std::map<ValueId, Value> substitutes = {{values_.id(), moved}};
  for (const auto& fixed : {context_.seeds, context_.held}) {
    for (const Value value : fixed) substitutes[value.id()] = value;
  }
  return Substitute(built, std::move(substitutes));
}

// It does not if values and vectors go to outputs of their own, as in an eager call.
bool Gaps::SeesTheLoss(const std::vector<Division>& divisions) const {
  if (!dw_) return false;
  const Value terms = divisions[0].terms;
  bool depends = false;
  context_.builder
      .Try([&] { depends = AsFunctionsOf(Identity(values_), {terms})[0].id() != terms.id(); })
      .IgnoreError();
  return depends || context_.seeds.size() == 1;
}

Values Gaps::WithLimits(const std::vector<Division>& divisions, const Values& near) const {
  Values parts;
  for (const Division& division : divisions)
    parts.insert(parts.end(), {division.terms, division.gaps});
  const Value moved = Identity(values_);
  const Value apart = Expand(Cast(Iota(moved, -1) + 1, moved.dtype()), ShapeOf(moved));
  const Values slopes = Jvp(AsFunctionsOf(moved, parts), {moved}, {apart});

  // The function is smooth if its terms vanish for any cotangents, and not only for those at hand.
  std::map<ValueId, Value> others;
  for (const Value seed : context_.seeds) others[seed.id()] = ArbitraryLike(seed);
  for (const Value held : context_.held) others[held.id()] = held;
  parts.push_back(sizes_ + Abs(dw_) * Abs(w_));
  const Values probed = Substitute(parts, std::move(others));

  Values quotients;
  for (size_t i = 0; const Division& division : divisions) {
    const DType dtype = division.terms.dtype();
    const Value limits = slopes[2 * i] / Cast(Where(near[i], slopes[2 * i + 1], 1), dtype);
    const Value is_smooth =
        IsOnlyRounding(Magnitudes(division, probed[2 * i]), Spread(division, probed.back()));
    const Value taken = And(And(near[i], is_smooth), Less(Magnitudes(division, limits), INFINITY));
    // The limit is not the quotient to second order, so this zero makes its derivative NaN.
    const Value gaps = Real(division.gaps);
    const Value zero = 0 * Sqrt(Where(taken, gaps - StopGradient(gaps), 1));
    quotients.push_back(division.terms * Where(taken, 0, Reciprocals(division)) +
                        Where(taken, limits, 0) + Cast(zero, dtype));
    ++i;
  }
  return quotients;
}

Values Gaps::Divide(const std::vector<Division>& divisions) const {
  const Branch plainly = [&] {
    Values quotients;
    for (const Division& division : divisions)
      quotients.push_back(division.terms * Reciprocals(division));
    return quotients;
  };
  if (!SeesTheLoss(divisions)) return plainly();
  // Over a gap this narrow, the limit is far nearer to the true quotient than rounding leaves it.
  const double share = std::pow(EpsilonOf(ComputedTypeOf(w_.dtype())), 2.0 / 3);
  Values near;
  Value count = ScalarLike(sizes_, 0);
  for (const Division& division : divisions) {
    near.push_back(And(division.present, IsWithin(division, share)));
    count = count + Sum(Cast(near.back(), count.dtype()), {-2, -1});
  }
  Values quotients =
      If(Greater(Max(count), 0), [&] { return WithLimits(divisions, near); }, plainly);
  for (size_t i = 0; i < quotients.size(); ++i)
    quotients[i] = WithSizesOf(quotients[i], divisions[i].terms);
  return quotients;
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
