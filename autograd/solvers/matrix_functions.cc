// Functions that are made of one factorisation.
#include "cofactor/autograd/solvers/matrix_functions.h"

#include <cmath>

#include "cofactor/autograd/solvers/parts.h"
#include "cofactor/ops/linalg/composed/composed.h"
#include "cofactor/ops/linalg/composed/diagonal.h"

namespace cofactor {
namespace solvers {
namespace {

Value SquareMatrices(Value a, std::string_view function) {
  const Value n = ShapeOf(a, -1);
  return Matrices(a, n, n, absl::StrCat(function, " needs square matrices"));
}

// Scales the columns of a matrix by a real vector, or its elements by a real matrix.
Value Times(Value a, Value real) { return a * Cast(real, a.dtype()); }
Value TimesColumns(Value a, Value real) { return Times(a, Unsqueeze(real, {-2})); }

// The vectors, for use in a gradient. Where their values tie, its derivative is NaN and not wrong.
Value WithNanSlopeAtTies(Value vectors, Value values) {
  const Value row = Unsqueeze(values, {-2});
  const Value gaps = Abs(Unsqueeze(values, {-1}) - row);
  const Value is_apart = Greater(gaps, row * (1024 * EpsilonOf(values.dtype())));
  const Value ties = Largest(Where(is_apart, 0, 1 - EyeLike(gaps)));
  return WithGradient(vectors, {vectors}, [&](Value, Value g) {
    return Values{Times(g, Where(Greater(ties, 0), kNan, ScalarLike(ties, 1)))};
  });
}

// A function f of positive numbers. Its divided difference (f(x) − f(y))/(x − y) is given from the
// larger x and t = log(y/x) < 0, in a form that does not cancel.
struct ScalarFunction {
  std::string name;
  bool takes_zero;
  std::function<Value(Value x)> value;
  std::function<Value(Value x)> derivative;
  std::function<Value(Value x, Value t)> difference;
};

// V·f(w)·Vᴴ. Its derivative multiplies Vᴴ·dA·V by the divided differences (Daleckii and Krein).
Value OfEigenvalues(Value given, const ScalarFunction& f) {
  const Value a = HermitianPart(SquareMatrices(given, f.name));
  const EigenPairs pairs = Eigh(a);
  const Value v = pairs.vectors;
  const Value w = Where(Less(pairs.values, 0), 0, pairs.values);
  const Value row = Unsqueeze(pairs.values, {-2});
  const Value rounding =
      Largest(row) * Cast(SizeAlong(a, -1), w.dtype()) * (4 * EpsilonOf(w.dtype()));
  const Value least = Min(row, {-1}, true);
  const Value y =
      FailUnless(HermitianPart(MatMul(TimesColumns(v, f.value(w)), Adjoint(v))),
                 f.takes_zero ? Not(Less(least, -rounding)) : Greater(least, 0), {a}, f.name,
                 f.takes_zero ? "negative eigenvalue" : "not positive definite");
  const auto pull_back = [&](Value, Value cotangent) {
    const Value larger = Maximum(Unsqueeze(w, {-1}), Unsqueeze(w, {-2}));
    const Value smaller = Minimum(Unsqueeze(w, {-1}), Unsqueeze(w, {-2}));
    const Value ratio = smaller / larger;
    const Value apart = Less(ratio, 1);
    const Value differences =
        Where(apart, f.difference(larger, Log(Where(apart, ratio, 0.5))), f.derivative(larger));
    const Value inner = Times(MatMul(Adjoint(v), MatMul(cotangent, v)), differences);
    return Values{MatMul(WithNanSlopeAtTies(v, w), MatMul(inner, Adjoint(v)))};
  };
  return Cast(WithGradient(y, {a}, pull_back), given.dtype());
}

// U·Vᴴ. With M = Uᴴ·G·V, its gradient is U·[(M − Mᴴ)/(sᵢ + sⱼ)]·Vᴴ, and for a matrix that is not
// square, also what G has outside the span of U or V, divided by s.
Value UnitaryFactor(Value a) {
  const SingularTriples svd = Svd(a);
  return WithGradient(MatMul(svd.u, svd.vh), {a}, [&](Value, Value g) {
    const Value gv = MatMul(g, Adjoint(svd.vh));
    const Value m = MatMul(Adjoint(svd.u), gv);
    Value sums = Unsqueeze(svd.s, {-1}) + Unsqueeze(svd.s, {-2});
    if (!kComplexTypes.Has(a.dtype())) sums = sums + EyeLike(sums);  // where M − Mᵀ is 0
    const auto over_s_if = [&](Value is_needed) { return 1 / Where(is_needed, svd.s, kInfinity); };
    const Value rows = SizeAlong(a, -2);
    const Value columns = SizeAlong(a, -1);
    const Value left = MatMul(svd.u, Times(m - Adjoint(m), 1 / sums)) +
                       TimesColumns(gv - MatMul(svd.u, m), over_s_if(Greater(rows, columns)));
    return Values{MatMul(left, WithNanSlopeAtTies(svd.vh, svd.s)) +
                  MatMul(TimesColumns(svd.u, over_s_if(Less(rows, columns))),
                         MatMul(Adjoint(svd.u), g) - MatMul(m, svd.vh))};
  });
}

Value FromTriangle(Value a, const HermitianOptions& options) {
  const Value lower = options.upper ? Adjoint(a) : a;
  const Value whole = HermitianPart(Tril(lower) + Tril(lower, -1));
  if (!options.symmetric_grad) return whole;
  return WithGradient(whole, {a}, [](Value, Value g) { return Values{HermitianPart(g)}; });
}

// R of [Lᴴ; xᴴ], which also serves a singular L.
Value Updated(Value l, Value column) {
  const Value batch = ShapeOf(Sum(l, {-1}, true) + column, 0, -2);
  const auto expanded = [&](Value x) { return Expand(x, Concat({batch, ShapeOf(x, -2)}, 0)); };
  const Value r = Qr(Concat({expanded(Adjoint(l)), expanded(Adjoint(column))}, -2)).r;
  const Value diagonal = Real(Diagonal(r));
  return Tril(TimesColumns(Adjoint(r), Where(Less(diagonal, 0), -1, ScalarLike(diagonal, 1))));
}

// L times the factor of I − p·pᴴ, where L·p = x. With tⱼ = 1 − Σ|pᵢ|² over i ≤ j, that factor has
// √(tⱼ/tⱼ₋₁) on its diagonal, and −pᵢ·p̄ⱼ/√(tⱼ·tⱼ₋₁) below (Gill, Golub, Murray and Saunders, 1974).
Value Downdated(Value l, Value column) {
  const Value p = TriangularSolve(l, column);
  const Value squares = Real(Adjoint(p) * MatrixTranspose(p));
  const Value last = 1 - Sum(squares, {-1}, true);
  const Value t = last + MatMul(squares, Tril(Expand(ScalarLike(last, 1), ShapeOf(l, -2)), -1));
  const Value root = Sqrt(t * (t + squares));
  const Value factor = Times(Times(EyeLike(l), t) - Tril(p * Adjoint(p), -1), 1 / root);
  return FailUnless(Tril(MatMul(l, factor)), Greater(last, 0), {l, column}, "CholeskyUpdate",
                    "the downdate is not positive definite");
}

}  // namespace
}  // namespace solvers

Value HermitianPower(Value a, double exponent) {
  if (!a) return a;
  if (!std::isfinite(exponent))
    return a.builder().Fail(Invalid("HermitianPower needs a finite exponent, not ", exponent));
  if (exponent == std::round(exponent) && std::abs(exponent) < 0x1p62) {
    const Value whole = solvers::HermitianPart(solvers::SquareMatrices(a, "HermitianPower"));
    return Cast(MatrixPower(whole, static_cast<int64_t>(exponent)), a.dtype());
  }
  const auto power = [](Value x, double p) {
    return std::abs(p) != 0.5 ? Pow(x, p) : (p > 0 ? Sqrt(x) : 1 / Sqrt(x));
  };
  return solvers::OfEigenvalues(
      a,
      {"HermitianPower", exponent > 0, [&](Value x) { return power(x, exponent); },
       [&](Value x) { return exponent * power(x, exponent - 1); },
       [&](Value x, Value t) { return power(x, exponent - 1) * Expm1(exponent * t) / Expm1(t); }});
}

Value HermitianLog(Value a) {
  if (!a) return a;
  return solvers::OfEigenvalues(a, {"HermitianLog", false, Log, [](Value x) { return 1 / x; },
                                    [](Value x, Value t) { return t / (x * Expm1(t)); }});
}

PolarFactors Polar(Value a, bool left) {
  const Value wide = solvers::Matrices(a, {}, {}, "Polar needs matrices");
  if (!a) return {};
  const Value u = solvers::UnitaryFactor(wide);
  const Value p =
      solvers::HermitianPart(left ? MatMul(wide, Adjoint(u)) : MatMul(Adjoint(u), wide));
  return {Cast(u, a.dtype()), Cast(p, a.dtype())};
}

EigenPairs GeneralizedEigh(Value a, Value b, const HermitianOptions& options) {
  if (!a || !b) return {};
  const Value n = ShapeOf(a, -1);
  const auto whole = [&](Value x) {
    return solvers::FromTriangle(
        solvers::Matrices(x, n, n, "GeneralizedEigh needs square matrices of one order"), options);
  };
  const Value l = Cholesky(whole(b));
  const EigenPairs pairs = Eigh(TriangularSolve(l, Adjoint(TriangularSolve(l, whole(a)))));
  return {Cast(pairs.values, RealTypeOf(a.dtype())),
          Cast(TriangularSolve(Adjoint(l), pairs.vectors, {.upper = true}), a.dtype())};
}

Value CholeskyUpdate(Value l, Value x, bool downdate) {
  if (!l || !x) return {};
  const Value lower = Tril(solvers::SquareMatrices(l, "CholeskyUpdate"));
  const Value column =
      solvers::Matrices(Unsqueeze(x, {-1}), ShapeOf(l, -1), l.builder().Vector({1}),
                        "CholeskyUpdate needs vectors as long as the factor");
  return Cast((downdate ? solvers::Downdated : solvers::Updated)(lower, column), l.dtype());
}

}  // namespace cofactor
