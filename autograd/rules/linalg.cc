#include "cofactor/ops/linalg/linalg.h"

#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

Value T(Value a) { return MatrixTranspose(a); }
Value AsMatrices(Value scalars) { return Unsqueeze(scalars, {-2, -1}); }
Value UnitLower(Value lu) { return Tril(lu, -1) + EyeLike(lu); }

// The matrices that failed and have a cotangent of zero. Their NaN is replaced before it meets that
// zero, so a batch that is masked by `info` stays trainable.
class Masked {
 public:
  Masked(Value info, Value cotangent)
      : mask_(And(Not(Equal(AsMatrices(info), 0)), Equal(Sum(Abs(cotangent), {-2, -1}, true), 0))) {
  }

  // With `check` a failed matrix ends the run, so nothing is masked.
  static Masked For(const RuleContext& c, Value cotangent) {
    return c.node.check ? Masked() : Masked(c.outputs.back(), cotangent);
  }
  static Masked For(const RuleContext& c) { return For(c, c.cotangents[0]); }

  Value Zeroed(Value x) const { return mask_ ? Where(mask_, 0, x) : x; }
  Value MadeIdentity(Value x) const { return mask_ ? Where(mask_, EyeLike(x), x) : x; }

 private:
  Masked() = default;

  Value mask_;
};

// P·X, or with `undo` Pᵀ·X: a solve whose factors are the identity.
Value Permute(Value pivots, Value x, bool undo) {
  const Value rows = Iota(x, -2);
  return LuSolveWithInfo({Cast(Equal(rows, T(rows)), x.dtype()), pivots}, x, undo).result;
}

// Aᵀ⁻¹·B, or B·Aᵀ⁻¹, for the triangle of A that `options` name.
Value SolveTransposed(Value a, Value b, TriangularOptions options) {
  options.upper = !options.upper;
  return TriangularSolveWithInfo(T(a), b, options).result;
}

// dA = −Yᵀ·dY·Yᵀ
Gradients InverseRule(const RuleContext& c) {
  const Value yt = T(Masked::For(c).Zeroed(c.outputs[0]));
  return {-MatMul(MatMul(yt, c.cotangents[0]), yt)};
}

// dB = A⁻ᵀ·dX and dA = −dB·Xᵀ
Gradients SolveRule(const RuleContext& c) {
  const Masked masked = Masked::For(c);
  const Value db = masked.Zeroed(
      LuSolveWithInfo(LuFactorWithInfo(c.inputs[0]).result, c.cotangents[0], true).result);
  return {-SumToShapeOf(MatMul(db, T(masked.Zeroed(c.outputs[0]))), c.inputs[0]),
          SumToShapeOf(db, c.inputs[1])};
}

// As for Solve, within the triangle that is read.
Gradients TriangularSolveRule(const RuleContext& c) {
  const TriangularOptions options = {c.node.Flag("upper"), c.node.Flag("left"),
                                     c.node.Flag("unit_diagonal")};
  const Masked masked = Masked::For(c);
  const Value db = masked.Zeroed(SolveTransposed(c.inputs[0], c.cotangents[0], options));
  const Value xt = T(masked.Zeroed(c.outputs[0]));
  const Value da = -SumToShapeOf(options.left ? MatMul(db, xt) : MatMul(xt, db), c.inputs[0]);
  const int64_t skipped = options.unit_diagonal ? 1 : 0;
  return {options.upper ? Triu(da, skipped) : Tril(da, -skipped), SumToShapeOf(db, c.inputs[1])};
}

// dA is that of Solve. Since P·A = L·U, with M = P·dA the factors get dL = M·Uᵀ and dU = Lᵀ·M.
Gradients LuSolveRule(const RuleContext& c) {
  const bool adjoint = c.node.Flag("adjoint");
  const Value pivots = c.inputs[1];
  const Masked masked = Masked::For(c);
  const Value db =
      masked.Zeroed(LuSolveWithInfo({c.inputs[0], pivots}, c.cotangents[0], !adjoint).result);
  const Value x = masked.Zeroed(c.outputs[0]);
  const Value lu = masked.Zeroed(c.inputs[0]);
  const Value left = Permute(pivots, adjoint ? x : db, false);
  const Value right = adjoint ? db : x;
  const Value dlu = Tril(MatMul(left, T(MatMul(Triu(lu), right))), -1) +
                    Triu(MatMul(MatMul(T(UnitLower(lu)), left), T(right)));
  return {-SumToShapeOf(dlu, c.inputs[0]), {}, SumToShapeOf(db, c.inputs[2])};
}

constexpr TriangularOptions kByL = {.unit_diagonal = true};
constexpr TriangularOptions kByUFromTheRight = {.upper = true, .left = false};

// P·dA = L⁻ᵀ·(tril(Lᵀ·dL, −1) + triu(dU·Uᵀ))·U⁻ᵀ
Value SquareLuGradient(Value lu, Value g) {
  const Value middle =
      Tril(MatMul(T(UnitLower(lu)), Tril(g, -1)), -1) + Triu(MatMul(Triu(g), T(Triu(lu))));
  return SolveTransposed(lu, SolveTransposed(lu, middle, kByL), kByUFromTheRight);
}

// The part of x before or after the position r, a vector of one element, along an axis.
Value Before(Value x, Value r, int64_t axis) {
  return Apply("Slice", {x, x.builder().Vector({0}), r, x.builder().Vector({axis})});
}
Value After(Value x, Value r, int64_t axis) {
  return Apply("Slice", {x, r, x.builder().Vector({INT64_MAX}), x.builder().Vector({axis})});
}

// The factors are [[F, U₂], [L₂, ·]] with F square, U₂ = L⁻¹·A₁₂ and L₂ = A₂₁·U⁻¹. At least one of
// U₂ and L₂ is empty, so one formula serves tall and wide matrices and those not yet known.
Value RectangularLuGradient(Value lu, Value g, Value r) {
  const Value f = Before(Before(lu, r, -2), r, -1);
  const Value u2 = After(Before(lu, r, -2), r, -1);
  const Value l2 = Before(After(lu, r, -2), r, -1);
  const Value da12 = SolveTransposed(f, After(Before(g, r, -2), r, -1), kByL);
  const Value da21 = SolveTransposed(f, Before(After(g, r, -2), r, -1), kByUFromTheRight);
  const Value df =
      Before(Before(g, r, -2), r, -1) - Tril(MatMul(da12, T(u2)), -1) - Triu(MatMul(T(l2), da21));
  const Value da = Concat({Concat({SquareLuGradient(f, df), da12}, -1),
                           Concat({da21, After(After(g, r, -2), r, -1)}, -1)},
                          -2);
  return Reshape(da, ShapeOf(lu));
}

Gradients LuFactorRule(const RuleContext& c) {
  const Value lu = Masked::For(c).MadeIdentity(c.outputs[0]);
  const Value pivots = c.outputs[1];
  if (lu.dim(-2).SameAs(lu.dim(-1)))
    return {Permute(pivots, SquareLuGradient(lu, c.cotangents[0]), true)};
  // The rows after the last pivot swap with themselves.
  const Value r = ShapeOf(pivots, -1);
  const Value rows = Expand(Cast(Squeeze(Iota(lu, -2), {-1}) + 1, kInt32), ShapeOf(lu, 0, -1));
  return {Permute(Concat({pivots, After(rows, r, -1)}, -1),
                  RectangularLuGradient(lu, c.cotangents[0], r), true)};
}

// The lower triangle with half of the diagonal.
Value HalfTril(Value x) { return (Tril(x) + Tril(x, -1)) * 0.5; }

// Rules are written for the lower triangle. This takes the upper one to that form, and back.
Value AsLower(const RuleContext& c, Value x) { return c.node.Flag("upper") ? T(x) : x; }

// From the gradient of a symmetric matrix to that of the triangle that is read, where an element
// off the diagonal stands for two.
Value TriangleGradient(const RuleContext& c, Value s) {
  return c.node.Flag("symmetric_grad") ? (s + T(s)) * 0.5 : AsLower(c, HalfTril(s + T(s)));
}

// dA = L⁻ᵀ·HalfTril(Lᵀ·dL)·L⁻¹
Gradients CholeskyRule(const RuleContext& c) {
  const Value l = AsLower(c, Masked::For(c).MadeIdentity(c.outputs[0]));
  const Value middle = HalfTril(MatMul(T(l), Tril(AsLower(c, c.cotangents[0]))));
  const Value s =
      TriangularSolveWithInfo(l, SolveTransposed(l, middle, {}), {.left = false}).result;
  return {TriangleGradient(c, s)};
}

// From the gradient of A = L·Lᵀ to that of the node's factor: dL = tril((dA + dAᵀ)·L).
Value FactorGradient(const RuleContext& c, const Masked& masked, Value da) {
  const Value l = Tril(AsLower(c, masked.Zeroed(c.inputs[0])));
  return SumToShapeOf(AsLower(c, Tril(MatMul(da + T(da), l))), c.inputs[0]);
}

Gradients CholeskySolveRule(const RuleContext& c) {
  const Masked masked = Masked::For(c);
  const Value db = masked.Zeroed(
      CholeskySolveWithInfo(c.inputs[0], c.cotangents[0], c.node.Flag("upper")).result);
  return {FactorGradient(c, masked, -MatMul(db, T(masked.Zeroed(c.outputs[0])))),
          SumToShapeOf(db, c.inputs[1])};
}

Gradients CholeskyInverseRule(const RuleContext& c) {
  return {FactorGradient(c, Masked::For(c), InverseRule(c)[0])};
}

// 1/(wⱼ − wᵢ) from the values as a row, or 0 where the two tie: within 4·n·eps·max|w|.
Value InverseGaps(Value w) {
  const double epsilon = EpsilonOf(w.dtype() == kFloat64 ? kFloat64 : kFloat32);
  const Value gaps = w - T(w);
  const Value tolerance =
      Cast(Cast(ShapeOf(w, -1), kFloat32) * (4 * epsilon), w.dtype()) * Max(Abs(w), {-1}, true);
  const Value apart = Greater(Abs(gaps), tolerance);
  return Where(apart, 1 / Where(apart, gaps, 1), 0);
}

// dA = V·(diag(dw) + InverseGaps(w) ∘ (Vᵀ·dV))·Vᵀ
Gradients EighRule(const RuleContext& c) {
  const Value dw = Unsqueeze(c.cotangents[0] ? c.cotangents[0] : ZerosLike(c.outputs[0]), {-2});
  const Value dv = c.cotangents[1];
  const Masked masked = Masked::For(c, dv ? Abs(dw) + Abs(dv) : dw);
  const Value v = masked.Zeroed(c.outputs[1]);
  Value left = v * dw;
  if (dv)
    left = left +
           MatMul(v, InverseGaps(masked.Zeroed(Unsqueeze(c.outputs[0], {-2}))) * MatMul(T(v), dv));
  return {TriangleGradient(c, MatMul(left, T(v)))};
}

Gradients DetRule(const RuleContext& c) {
  return {AsMatrices(c.cotangents[0]) * Cofactor(c.inputs[0])};
}

// dA = d(logabsdet)·A⁻ᵀ; the sign is constant wherever it is smooth.
Gradients SlogdetRule(const RuleContext& c) {
  if (!c.cotangents[1]) return {};
  const Value g = AsMatrices(c.cotangents[1]);
  const auto [inverse, info] = InverseWithInfo(c.inputs[0]);
  return {g * T(Masked(info, g).Zeroed(inverse))};
}

// With C = det(A)·A⁻ᵀ: dA = ⟨dC, C⟩·A⁻ᵀ − C·dCᵀ·A⁻ᵀ
Gradients CofactorRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const Value cofactors = c.outputs[0];
  const auto [inverse, info] = InverseWithInfo(c.inputs[0]);
  const Value inverse_t = T(Masked(info, g).Zeroed(inverse));
  return {Sum(g * cofactors, {-2, -1}, true) * inverse_t -
          MatMul(MatMul(cofactors, T(g)), inverse_t)};
}

}  // namespace

void AddLinalgRules(RuleTable& rules) {
  rules["Inverse"] = WithKnownRanks(InverseRule);
  rules["Solve"] = WithKnownRanks(SolveRule);
  rules["TriangularSolve"] = WithKnownRanks(TriangularSolveRule);
  rules["LuSolve"] = WithKnownRanks(LuSolveRule);
  rules["LuFactor"] = WithKnownRanks(LuFactorRule);
  rules["Cholesky"] = WithKnownRanks(CholeskyRule);
  rules["CholeskySolve"] = WithKnownRanks(CholeskySolveRule);
  rules["CholeskyInverse"] = WithKnownRanks(CholeskyInverseRule);
  rules["Eigh"] = WithKnownRanks(EighRule);
  rules["Det"] = DetRule;
  rules["Slogdet"] = WithKnownRanks(SlogdetRule);
  rules["Cofactor"] = WithKnownRanks(CofactorRule);
}

}  // namespace cofactor
