// The rules of the operators that rest on elimination, and that of MatrixExp.
#include "cofactor/autograd/rules/linalg_parts.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/ops/index/index.h"

namespace cofactor {
namespace {

Value UnitLower(Value lu) { return Tril(lu, -1) + EyeLike(lu); }

// P·X, or with `undo` Pᵀ·X: a solve whose factors are the identity.
Value Permute(Value pivots, Value x, bool undo) {
  const Value rows = Iota(x, -2);
  return LuSolveWithInfo({Cast(Equal(rows, MatrixTranspose(rows)), x.dtype()), pivots}, x, undo)
      .result;
}

// Aᴴ⁻¹·B, or B·Aᴴ⁻¹, for the triangle of A that `options` name.
Value SolveAdjoint(Value a, Value b, TriangularOptions options) {
  options.upper = !options.upper;
  return TriangularSolveWithInfo(Adjoint(a), b, options).result;
}

// dA = −Yᴴ·dY·Yᴴ
Gradients InverseRule(const RuleContext& c) {
  const Value yh = Adjoint(Masked::For(c).Zeroed(c.outputs[0]));
  return {-MatMul(MatMul(yh, c.cotangents[0]), yh)};
}

// dB = A⁻ᴴ·dX and dA = −dB·Xᴴ
Gradients SolveRule(const RuleContext& c) {
  const Masked masked = Masked::For(c);
  const Value db = masked.Zeroed(
      LuSolveWithInfo(LuFactorWithInfo(c.inputs[0]).result, c.cotangents[0], true).result);
  return {-SumToShapeOf(MatMul(db, Adjoint(masked.Zeroed(c.outputs[0]))), c.inputs[0]),
          SumToShapeOf(db, c.inputs[1])};
}

// As for Solve, within the triangle that is read.
Gradients TriangularSolveRule(const RuleContext& c) {
  const TriangularOptions options = {c.node.Flag("upper"), c.node.Flag("left"),
                                     c.node.Flag("unit_diagonal")};
  const Masked masked = Masked::For(c);
  const Value db = masked.Zeroed(SolveAdjoint(c.inputs[0], c.cotangents[0], options));
  const Value xh = Adjoint(masked.Zeroed(c.outputs[0]));
  const Value da = -SumToShapeOf(options.left ? MatMul(db, xh) : MatMul(xh, db), c.inputs[0]);
  const int64_t skipped = options.unit_diagonal ? 1 : 0;
  return {options.upper ? Triu(da, skipped) : Tril(da, -skipped), SumToShapeOf(db, c.inputs[1])};
}

// dA is that of Solve. Since P·A = L·U, with M = P·dA the factors get dL = M·Uᴴ and dU = Lᴴ·M.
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
  const Value dlu = Tril(MatMul(left, Adjoint(MatMul(Triu(lu), right))), -1) +
                    Triu(MatMul(MatMul(Adjoint(UnitLower(lu)), left), Adjoint(right)));
  return {-SumToShapeOf(dlu, c.inputs[0]), {}, SumToShapeOf(db, c.inputs[2])};
}

constexpr TriangularOptions kByL = {.unit_diagonal = true};
constexpr TriangularOptions kByUFromTheRight = {.upper = true, .left = false};

// P·dA = L⁻ᴴ·(tril(Lᴴ·dL, −1) + triu(dU·Uᴴ))·U⁻ᴴ
Value SquareLuGradient(Value lu, Value g) {
  const Value middle = Tril(MatMul(Adjoint(UnitLower(lu)), Tril(g, -1)), -1) +
                       Triu(MatMul(Triu(g), Adjoint(Triu(lu))));
  return SolveAdjoint(lu, SolveAdjoint(lu, middle, kByL), kByUFromTheRight);
}

// The factors are [[F, U₂], [L₂, ·]] with F square, U₂ = L⁻¹·A₁₂ and L₂ = A₂₁·U⁻¹. At least one of
// U₂ and L₂ is empty, so one formula serves tall and wide matrices and those not yet known.
Value RectangularLuGradient(Value lu, Value g, Value r) {
  const Value f = Before(Before(lu, r, -2), r, -1);
  const Value u2 = After(Before(lu, r, -2), r, -1);
  const Value l2 = Before(After(lu, r, -2), r, -1);
  const Value da12 = SolveAdjoint(f, After(Before(g, r, -2), r, -1), kByL);
  const Value da21 = SolveAdjoint(f, Before(After(g, r, -2), r, -1), kByUFromTheRight);
  const Value df = Before(Before(g, r, -2), r, -1) - Tril(MatMul(da12, Adjoint(u2)), -1) -
                   Triu(MatMul(Adjoint(l2), da21));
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

// dA = L⁻ᴴ·HalfTril(Lᴴ·dL)·L⁻¹
Gradients CholeskyRule(const RuleContext& c) {
  const Value l = AsLower(c, Masked::For(c).MadeIdentity(c.outputs[0]));
  const Value middle = HalfTril(MatMul(Adjoint(l), Tril(AsLower(c, c.cotangents[0]))));
  const Value s = TriangularSolveWithInfo(l, SolveAdjoint(l, middle, {}), {.left = false}).result;
  return {TriangleGradient(c, s)};
}

// From the gradient of A = L·Lᴴ to that of the node's factor: dL = tril((dA + dAᴴ)·L).
Value FactorGradient(const RuleContext& c, const Masked& masked, Value da) {
  const Value l = Tril(AsLower(c, masked.Zeroed(c.inputs[0])));
  return SumToShapeOf(AsLower(c, Tril(MatMul(da + Adjoint(da), l))), c.inputs[0]);
}

Gradients CholeskySolveRule(const RuleContext& c) {
  const Masked masked = Masked::For(c);
  const Value db = masked.Zeroed(
      CholeskySolveWithInfo(c.inputs[0], c.cotangents[0], c.node.Flag("upper")).result);
  return {FactorGradient(c, masked, -MatMul(db, Adjoint(masked.Zeroed(c.outputs[0])))),
          SumToShapeOf(db, c.inputs[1])};
}

Gradients CholeskyInverseRule(const RuleContext& c) {
  return {FactorGradient(c, Masked::For(c), InverseRule(c)[0])};
}

Gradients DetRule(const RuleContext& c) {
  return {AsMatrices(c.cotangents[0]) * Conj(Cofactor(c.inputs[0]))};
}

// dA = d(log det)·A⁻ᴴ. The imaginary part of log det is the angle of the sign, so a real sign is
// constant wherever it is smooth.
Gradients SlogdetRule(const RuleContext& c) {
  Value g = CotangentOrZeros(c, 1);
  if (kComplexTypes.Has(c.inputs[0].dtype())) {
    g = Complex(g, c.cotangents[0] ? Imag(c.cotangents[0] * Conj(c.outputs[0])) : ScalarLike(g, 0));
  } else if (!c.cotangents[1]) {
    return {};
  }
  const auto [inverse, info] = InverseWithInfo(c.inputs[0]);
  return {AsMatrices(g) * Adjoint(Masked(info, {AsMatrices(g)}).Zeroed(inverse))};
}

// With C = det(A)·A⁻ᵀ: dA = ⟨C, dC⟩·A⁻ᴴ − conj(C)·dCᵀ·A⁻ᴴ
Gradients CofactorRule(const RuleContext& c) {
  const Value g = c.cotangents[0];
  const Value cofactors = Conj(c.outputs[0]);
  const auto [inverse, info] = InverseWithInfo(c.inputs[0]);
  const Value inverse_h = Adjoint(Masked(info, {g}).Zeroed(inverse));
  return {Sum(g * cofactors, {-2, -1}, true) * inverse_h -
          MatMul(MatMul(cofactors, MatrixTranspose(g)), inverse_h)};
}

Gradients MatrixExpRule(const RuleContext& c) {
  return {MatrixExpDerivative(Adjoint(c.inputs[0]), c.cotangents[0])};
}

// With D = dS − dSᵀ: dv = (D₂₁, D₀₂, D₁₀).
Gradients SkewRule(const RuleContext& c) {
  const Value d = c.cotangents[0] - MatrixTranspose(c.cotangents[0]);
  const Value rows = Reshape(d, Concat({ShapeOf(d, 0, -2), c.builder.Vector({9})}, 0));
  return {Gather(rows, c.builder.Vector({7, 2, 3}), -1)};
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
  rules["MatrixExp"] = WithKnownRanks(MatrixExpRule);
  rules["Skew"] = WithKnownRanks(SkewRule);
  rules["Det"] = DetRule;
  rules["Slogdet"] = WithKnownRanks(SlogdetRule);
  rules["Cofactor"] = WithKnownRanks(CofactorRule);
}

}  // namespace cofactor
