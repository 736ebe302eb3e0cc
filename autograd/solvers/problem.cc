#include "cofactor/autograd/solvers/problem.h"

#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor::solvers {
namespace {

Value EndToEnd(Values parts) {
  std::ranges::transform(parts, parts.begin(), Flat);
  return parts.size() == 1 ? parts[0] : Concat(parts, 0);
}

// The inverse of EndToEnd.
Values CutLike(Value flat, const Values& likes) {
  if (likes.size() == 1) return {likes[0].rank() == 1 ? flat : Reshape(flat, ShapeOf(likes[0]))};
  Values parts;
  Value begin = flat.builder().Vector({0});
  for (const Value like : likes) {
    const Value end = begin + ElementCount(like);
    parts.push_back(Reshape(Slice(flat, 0, begin, end), ShapeOf(like)));
    begin = end;
  }
  return parts;
}

Values Starts(const Problem& p) {
  Values starts;
  for (const Unknown& unknown : p.unknowns) starts.push_back(p.inputs[unknown.input]);
  return starts;
}

Values ZeroSteps(const Problem& p) {
  Values steps;
  for (const auto& [input, plus] : p.unknowns) {
    const Value shape = plus == nullptr
                            ? ShapeOf(p.inputs[input])
                            : p.builder().Vector(*(*plus)[plus->inputs[1].value].type.shape());
    steps.push_back(Expand(p.builder().Scalar(0, p.dtype()), shape));
  }
  return steps;
}

Value Bound(const Problem& p, const std::vector<double>& numbers, double none) {
  if (numbers.size() <= 1)
    return p.builder().Scalar(numbers.empty() ? none : numbers[0], p.dtype());
  return p.builder().Constant(
      p.dtype() == kFloat64 ? Tensor::Vector(numbers)
                            : Tensor::Vector(std::vector<float>(numbers.begin(), numbers.end())));
}

Value ForwardJacobian(Value y, Value x) { return Jacobian(y, x, 0, JacobianMode::kForward); }

// Its argument is at least 1 on both sides of a Where, so that no derivative is infinite.
Value RootAboveOne(Value z) { return Sqrt(Where(Less(z, 1), 1, z)); }

}  // namespace

absl::StatusOr<Loss> Loss::Named(std::string_view name) {
  if (name == "linear") return Loss();
  if (name == "soft_l1") {
    return Loss{[](Value z) { return 2 * z / (Sqrt(1 + z) + 1); },
                [](Value z) { return 1 / Sqrt(1 + z); }};
  }
  if (name == "huber") {
    return Loss{[](Value z) { return Where(Less(z, 1), z, 2 * RootAboveOne(z) - 1); },
                [](Value z) { return 1 / RootAboveOne(z); }};
  }
  if (name == "cauchy") return Loss{Log1p, [](Value z) { return 1 / (1 + z); }};
  if (name == "arctan") {
    return Loss{[](Value z) { return Apply("Atan", {z}); },
                [](Value z) { return 1 / (1 + Square(z)); }};
  }
  return Invalid(R"(the loss is "linear", "soft_l1", "huber", "cauchy" or "arctan", not ")", name,
                 "\"");
}

Value Problem::Start() const { return EndToEnd(Starts(*this)); }
Values Problem::Split(Value x) const { return CutLike(x, Starts(*this)); }
Value Problem::ZeroStep() const { return EndToEnd(ZeroSteps(*this)); }

Value Problem::Plus(Value x, Value step) const {
  if (options.plus.empty()) return x + step;
  Values parts = Split(x);
  const Values steps = CutLike(step, ZeroSteps(*this));
  for (size_t i = 0; i < parts.size(); ++i) {
    const Graph* plus = unknowns[i].plus;
    parts[i] =
        plus == nullptr ? parts[i] + steps[i] : Inline(builder(), *plus, {parts[i], steps[i]})[0];
  }
  return EndToEnd(parts);
}

Value Problem::WithinBounds(Value x) const {
  if (!has_bounds()) return x;
  return Clip(x, Bound(*this, options.lower, -kInfinity), Bound(*this, options.upper, kInfinity));
}

Value Problem::Held(Value x, Value gradient) const {
  const auto is_on = [&](Value bound) {
    Values parts = Split(Cast(Equal(x, bound), dtype()));
    const Values zeros = ZeroSteps(*this);
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = unknowns[i].plus == nullptr ? parts[i] : zeros[i];
    return Greater(EndToEnd(parts), 0);
  };
  if (!has_bounds()) return Greater(ZeroStep(), 0);
  return Or(And(is_on(Bound(*this, options.lower, -kInfinity)), Greater(gradient, 0)),
            And(is_on(Bound(*this, options.upper, kInfinity)), Less(gradient, 0)));
}

Value Problem::Magnitudes(Value x) const {
  if (options.plus.empty()) return Abs(x);
  const Value step = ZeroStep();
  const Value moves = Abs(ForwardJacobian(Plus(x, step), step));
  return MatMul(Abs(x), moves) / OneIfZero(Sum(Square(moves), {0}));
}

Value Problem::Residuals(Value x) const {
  Values given = inputs;
  const Values parts = Split(x);
  for (size_t i = 0; i < parts.size(); ++i) given[unknowns[i].input] = parts[i];
  Values residuals = Inline(builder(), model, given);
  for (Value& part : residuals) part = Cast(part, dtype());
  return EndToEnd(residuals);
}

Value Problem::Cost(Value residuals) const {
  if (loss.value == nullptr) return Sum(Square(residuals)) * 0.5;
  const double scale = options.f_scale;
  return Sum(loss.value(Square(residuals / scale))) * (0.5 * scale * scale);
}

Linearisation Problem::Linearise(Value x, Method method) const {
  const Value step = ZeroStep();
  const Value residuals = Residuals(Plus(x, step));
  const Value rows = Concat({ForwardJacobian(residuals, step), Unsqueeze(residuals, {1})}, 1);
  if (loss.value == nullptr) return {method.NormOf(residuals), method.Triangulated(rows)};
  const Value z = Square(residuals / options.f_scale);
  return {Sqrt(Sum(loss.value(z))) * options.f_scale,
          method.Triangulated(rows * Unsqueeze(Sqrt(loss.slope(z)), {1}))};
}

Value TriangleOf(Value factor) { return Slice(factor, 1, 0, -1); }
Value RightSideOf(Value factor) { return Squeeze(Slice(factor, 1, -1, INT64_MAX), {1}); }

Value Method::NormOf(Value x, const Ints& axes) const {
  return by_qr ? L2Norm(x, axes) : Sqrt(Sum(Square(x), axes));
}

Value Method::Triangulated(Value rows) const {
  if (!by_qr) {
    const Value products = MatMul(MatrixTranspose(TriangleOf(rows)), rows);
    const Value r = CholeskyWithInfo(TriangleOf(products), {.upper = true}).result;
    const Value side = Unsqueeze(RightSideOf(products), {1});
    return Concat({r, TriangularSolveWithInfo(MatrixTranspose(r), side).result}, 1);
  }
  const Value width = SizeAlong(rows, 1);
  if (rows.dim(0).size.value_or(0) < rows.dim(1).size.value_or(INT64_MAX))
    rows = Concat({rows, Expand(ScalarLike(rows, 0), Concat({width, width}, 0))}, 0);
  return Slice(Qr(rows).r, 0, 0, -1);
}

}  // namespace cofactor::solvers
