// The rules of Qr, Eigh, Eig and Svd, and of Pinv and Lstsq. Values are taken as rows, so that they
// scale the columns of a matrix.
#include "cofactor/autograd/rules/linalg_parts.h"
#include "cofactor/autograd/rules/rules.h"
#include "cofactor/autograd/ties.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/linalg/composed/rank.h"
#include "cofactor/ops/linalg/decomposition/problem.h"

namespace cofactor {
namespace {

Value AsRow(Value values) { return values ? Unsqueeze(values, {-2}) : values; }
Value SkewPart(Value x) { return (x - Adjoint(x)) * 0.5; }
// uⱼᴴ·gⱼ for each column.
Value ColumnDots(Value u, Value g) { return Sum(Conj(u) * g, {-2}, true); }

// An empty Value is zero.
Value Plus(Value a, Value b) {
  if (!a || !b) return a ? a : b;
  return a + b;
}

// Whether A is known to have at least as many elements along `axis` as along its other axis.
bool IsLongAlong(Value a, int axis) {
  const Dim along = a.dim(axis);
  const Dim across = a.dim(-3 - axis);
  return along.SameAs(across) || (along.size && across.size && along.size >= across.size);
}

// min(m, n), as a vector of one element.
Value StepsVector(Value a) {
  if (IsLongAlong(a, -2)) return ShapeOf(a, -1);
  return IsLongAlong(a, -1) ? ShapeOf(a, -2, -1) : Minimum(ShapeOf(a, -2, -1), ShapeOf(a, -1));
}

Value ReciprocalWhere(Value wanted, Value x) { return Where(wanted, 1 / Where(wanted, x, 1), 0); }

Value ColumnSizes(Value x) { return Max(Abs(x), {-2}, true); }

Value OffDiagonal(Value square) { return Not(Equal(Iota(square, -2), Iota(square, -1))); }

// terms[i,j] / (wⱼ − wᵢ), and 0 on the diagonal.
Division OverDifferences(Value terms, Value w) {
  return {terms, w - MatrixTranspose(w), OffDiagonal(terms)};
}

// The phase rule ties the phase of each complex vector to its leading component k. This moves the
// cotangent `along_phase` of that phase, Im(uᴴ·g), onto that component: g[k] −= i·along_phase/u[k].
Value WithPhaseRule(Value u, Value g, Value along_phase) {
  // Rounding must not lose the component that the kernel chose, which is exactly real.
  const Value threshold =
      Max(Abs(u), {-2}, true) * (kLeadingComponent * (1 - 8 * EpsilonOf(u.dtype())));
  const Value may_lead = And(Greater(Real(u), threshold), Equal(Imag(u), 0));
  const Value rank = Where(may_lead, -Iota(u, -2), -0x1p40);
  const Value leads = And(may_lead, Equal(rank, Max(rank, {-2}, true)));
  return g - TimesI(along_phase * ReciprocalWhere(leads, Real(u)));
}

// The same for vectors without a partner.
Value WithPhaseRule(Value u, Value g) {
  return kComplexTypes.Has(u.dtype()) ? WithPhaseRule(u, g, Imag(ColumnDots(u, g))) : g;
}

// With P the skew part of Vᴴ·dV: dA = V·(diag(dw) + P/(wⱼ − wᵢ))·Vᴴ
Gradients EighRule(const RuleContext& c) {
  const Value dw = AsRow(c.cotangents[0]);
  const Value dv = c.cotangents[1];
  const Masked masked = Masked::For(c, {dw, dv});
  const Value v = masked.Zeroed(c.outputs[1]);
  Value left = dw ? v * Cast(dw, v.dtype()) : dw;
  if (dv) {
    const Value w = masked.Zeroed(AsRow(c.outputs[0]));
    const Value turning = SkewPart(MatMul(Adjoint(v), WithPhaseRule(v, dv)));
    const Gaps gaps(c, c.outputs[0], w, dw, ColumnSizes(dv));
    left = Plus(left, MatMul(v, gaps.Divide({OverDifferences(turning, w)})[0]));
  }
  return {TriangleGradient(c, MatMul(left, Adjoint(v)))};
}

// dA = V⁻ᴴ·(diag(dw) + (Vᴴ·dV)/conj(wⱼ − wᵢ))·Vᴴ, once dV has lost its part along the unit vectors.
Gradients EigRule(const RuleContext& c) {
  const Value dw = AsRow(c.cotangents[0]);
  const Masked masked = Masked::For(c, {dw, c.cotangents[1]});
  const Value v = masked.MadeIdentity(c.outputs[1]);
  Value middle = dw ? EyeLike(v) * dw : dw;
  if (c.cotangents[1]) {
    const Value dv = WithPhaseRule(v, c.cotangents[1]);
    const Value w = Conj(masked.Zeroed(AsRow(c.outputs[0])));
    const Value turning = MatMul(Adjoint(v), dv - v * ColumnDots(v, dv));
    const Gaps gaps(c, c.outputs[0], w, dw, ColumnSizes(dv));
    middle = Plus(middle, gaps.Divide({OverDifferences(turning, w)})[0]);
  }
  return {Cast(SolveWithInfo(Adjoint(v), MatMul(middle, Adjoint(v))).result, c.inputs[0].dtype())};
}

// Orthonormal columns and their cotangent, which may be empty.
struct Basis {
  // Drops the columns from r on. They are taken to move only as far as it takes to stay orthogonal
  // to the others, so dU₁ gains −U₂·dU₂ᴴ·U₁.
  Basis Thin(Value r) const {
    const Value kept = Before(vectors, r, -1);
    if (!cotangent) return {kept};
    return {kept,
            Before(cotangent, r, -1) -
                MatMul(After(vectors, r, -1), MatMul(Adjoint(After(cotangent, r, -1)), kept))};
  }

  Value vectors;
  Value cotangent = {};
};

// The extra columns of Q can also turn among themselves, and even a single complex one has a
// phase. Q is r reflections, so it leaves the columns of X = [(I − Q₁₁)⁻¹·Q₁₂; I] unchanged, and
// X·K·Xᴴ is a cotangent of no effect. Subtracting it takes the turning K out.
Value WithoutTurning(Value q, Value dq, Value r) {
  const Value extra = After(q, r, -1);
  const Value q11 = Before(Before(q, r, -1), r, -2);
  const Value q22 = After(extra, r, -2);
  const auto [top, info] = SolveWithInfo(EyeLike(q11) - q11, Before(extra, r, -2));
  const Value x =
      Concat({Where(Equal(AsMatrices(info), 0), top, 0), ZerosLike(q22) + EyeLike(q22)}, -2);
  return dq - MatMul(MatMul(x, SkewPart(MatMul(Adjoint(extra), After(dq, r, -1)))), Adjoint(x));
}

// For a square R, with M = HalfTril(R·dRᴴ − dQᴴ·Q): dA = (dQ + Q·(M + Mᴴ))·R⁻ᴴ
Value TallQrGradient(Basis q, Value r, Value dr) {
  Value m = MatMul(r, Adjoint(dr));
  if (q.cotangent) m = m - MatMul(Adjoint(q.cotangent), q.vectors);
  m = HalfTril(m);
  return TriangularSolveWithInfo(Adjoint(r), Plus(q.cotangent, MatMul(q.vectors, m + Adjoint(m))),
                                 {.left = false})
      .result;
}

Gradients QrRule(const RuleContext& c) {
  const Value a = c.inputs[0];
  const Value steps = StepsVector(a);
  Basis q = {c.outputs[0], c.cotangents[0]};
  Value r = c.outputs[1];
  Value dr = Triu(CotangentOrZeros(c, 1));
  if (c.node.Flag("complete") && !IsLongAlong(a, -1)) {
    if (q.cotangent) q.cotangent = WithoutTurning(q.vectors, q.cotangent, steps);
    q = q.Thin(steps);
    r = Before(r, steps, -2);
    dr = Before(dr, steps, -2);
  }
  if (IsLongAlong(a, -2)) return {Reshape(TallQrGradient(q, r, dr), ShapeOf(a))};
  // The columns past the square are R₂ = Qᴴ·A₂.
  const Value dr2 = After(dr, steps, -1);
  q.cotangent = Plus(q.cotangent, MatMul(After(a, steps, -1), Adjoint(dr2)));
  const Value square = TallQrGradient(q, Before(r, steps, -1), Before(dr, steps, -1));
  return {Reshape(Concat({square, MatMul(q.vectors, dr2)}, -1), ShapeOf(a))};
}

// The extra vectors of `full_matrices` have no partner, and tie with each other. So the gradient is
// NaN for a loss that changes as they turn among themselves, which a product with one vector shows.
Basis ThinSingularVectors(Basis full, Value r) {
  if (!full.cotangent) return full.Thin(r);
  const Value extra = After(full.vectors, r, -1);
  const Value g = WithPhaseRule(extra, After(full.cotangent, r, -1));
  const DType real = RealTypeOf(g.dtype());
  const Value probe = Cast(Unsqueeze(Sin(Cast(Iota(g, -1) + 1, real)), {1}), g.dtype());
  const Value turning =
      MatMul(Adjoint(extra), MatMul(g, probe)) - MatMul(Adjoint(g), MatMul(extra, probe));
  const auto norm = [](Value x) { return L2Norm(Abs(x), {-2, -1}, true); };
  const Value one_or_nan = Where(IsOnlyRounding(norm(turning), norm(g)), 1, ScalarLike(g, NAN));
  full.cotangent = Concat({Before(full.cotangent, r, -1), g * one_or_nan}, -1);
  return full.Thin(r);
}

// With P and Q the skew parts of Uᴴ·dU and Vᴴ·dV:
//   dA = U·(diag(dS) + (P + Q)/(sⱼ − sᵢ) + (P − Q)/(sⱼ + sᵢ))·Vᴴ
//        + (I − U·Uᴴ)·dU·S⁻¹·Vᴴ + U·S⁻¹·dVᴴ·(I − V·Vᴴ)
Gradients SvdRule(const RuleContext& c) {
  const Value a = c.inputs[0];
  const Value ds = AsRow(c.cotangents[1]);
  const Masked masked = Masked::For(c, {c.cotangents[0], ds, c.cotangents[2]});
  const Value s = masked.Zeroed(AsRow(c.outputs[1]));
  Basis u = {masked.Zeroed(c.outputs[0]), c.cotangents[0]};
  Basis v = {Adjoint(masked.Zeroed(c.outputs[2])),
             c.cotangents[2] ? Adjoint(c.cotangents[2]) : Value()};
  if (c.node.Flag("full_matrices")) {
    if (!IsLongAlong(a, -1)) u = ThinSingularVectors(u, ShapeOf(s, -1));
    if (!IsLongAlong(a, -2)) v = ThinSingularVectors(v, ShapeOf(s, -1));
  }
  const auto like_a = [&](Value real) { return Cast(real, a.dtype()); };
  Value left = ds ? u.vectors * like_a(ds) : ds;
  if (!u.cotangent && !v.cotangent) return {Reshape(MatMul(left, Adjoint(v.vectors)), ShapeOf(a))};

  for (Basis* side : {&u, &v})
    side->cotangent = side->cotangent ? side->cotangent : ZerosLike(side->vectors);
  if (kComplexTypes.Has(a.dtype())) {
    u.cotangent = WithPhaseRule(
        u.vectors, u.cotangent,
        Imag(ColumnDots(u.vectors, u.cotangent) + ColumnDots(v.vectors, v.cotangent)));
  }
  const Value u_du = MatMul(Adjoint(u.vectors), u.cotangent);
  const Value v_dv = MatMul(Adjoint(v.vectors), v.cotangent);
  const Gaps gaps(c, c.outputs[1], s, ds, ColumnSizes(u.cotangent) + ColumnSizes(v.cotangent));
  // A real skew part has no diagonal.
  const Value has_term =
      kComplexTypes.Has(a.dtype()) ? c.builder.Scalar(1, kBool) : OffDiagonal(u_du);
  std::vector<Division> divisions = {OverDifferences(SkewPart(u_du + v_dv), s),
                                     {SkewPart(u_du - v_dv), s + MatrixTranspose(s), has_term}};
  const auto beyond_span = [&](const Basis& side, Value within) {
    divisions.push_back({side.cotangent - MatMul(side.vectors, within), s,
                         Greater(SizeAlong(side.vectors, -2), ShapeOf(s, -1)), /*from_zero=*/true});
  };
  if (!IsLongAlong(a, -1)) beyond_span(u, u_du);
  if (!IsLongAlong(a, -2)) beyond_span(v, v_dv);
  const Gradients quotients = gaps.Divide(divisions);
  left = Plus(left, MatMul(u.vectors, quotients[0] + quotients[1]));
  if (!IsLongAlong(a, -1)) left = left + quotients[2];
  Value da = MatMul(left, Adjoint(v.vectors));
  if (!IsLongAlong(a, -2)) da = da + MatMul(u.vectors, Adjoint(quotients.back()));
  return {Reshape(da, ShapeOf(a))};
}

// With P = A⁺ of constant rank: dA = −Pᴴ·dP·Pᴴ + (I − A·P)·dPᴴ·P·Pᴴ + Pᴴ·P·dPᴴ·(I − P·A). The
// products are ordered so that none is m×m.
Value TallPinvGradient(Value a, Value p, Value g) {
  const Value ph = Adjoint(p);
  const Value second = MatMul(Adjoint(g), MatMul(p, ph));
  const Value p_gh = MatMul(p, Adjoint(g));
  return MatMul(ph, p_gh - MatMul(p_gh, MatMul(p, a)) - Adjoint(p_gh)) + second -
         MatMul(a, MatMul(p, second));
}

// That formula takes the values that are dropped as zero. Where sᵢ is kept and sⱼ is not, the
// Hermitian and skew parts of Uᴴ·dPᴴ·V get another sⱼ/(sᵢ²·(sᵢ − sⱼ)) and −sⱼ/(sᵢ²·(sᵢ + sⱼ)).
Value TruncationGradient(Value a, Value g, const Cutoff& cutoff) {
  const auto [u, values, vh] = SvdWithInfo(a).result;
  const Value kept = AsRow(AboveCutoff(a, values, cutoff));
  const Value across = And(MatrixTranspose(kept), Not(kept));
  const Value sj = AsRow(values);
  const Value si = MatrixTranspose(sj);
  const auto weights = [&](Value divisor) {
    const Value inverse = ReciprocalWhere(across, si);
    const Value half = sj * ReciprocalWhere(across, divisor) * inverse * inverse;
    return Cast(half + MatrixTranspose(half), a.dtype());
  };
  const Value rotated = Adjoint(MatMul(MatMul(vh, g), u));
  const Value skew = SkewPart(rotated);
  return MatMul(MatMul(u, (rotated - skew) * weights(si - sj) - skew * weights(si + sj)), vh);
}

Value PinvGradient(Value a, Value p, Value g, const Cutoff& cutoff) {
  const Branch tall = [&] { return Gradients{TallPinvGradient(a, p, g)}; };
  const Branch wide = [&] {
    return Gradients{Adjoint(TallPinvGradient(Adjoint(a), Adjoint(p), Adjoint(g)))};
  };
  const Value da =
      (IsLongAlong(a, -1)   ? wide()
       : IsLongAlong(a, -2) ? tall()
                            : If(Less(SizeAlong(a, -2), SizeAlong(a, -1)), wide, tall))[0];
  // The default cutoff drops only what is zero but for rounding.
  return cutoff.rtol || cutoff.atol ? da + TruncationGradient(a, g, cutoff) : da;
}

Gradients PinvRule(const RuleContext& c) {
  const Masked masked = Masked::For(c);
  const Value da = PinvGradient(masked.Zeroed(c.inputs[0]), masked.Zeroed(c.outputs[0]),
                                c.cotangents[0], {c.inputs[1], c.inputs[2]});
  return {SumToShapeOf(da, c.inputs[0])};
}

// X = A⁺·B
Gradients LstsqRule(const RuleContext& c) {
  const Value dx = c.cotangents[0];
  const Value ds = AsRow(c.cotangents[2]);
  const Value a = Masked::For(c, {dx, ds}).Zeroed(c.inputs[0]);
  Value da;
  Value db;
  if (dx) {
    const Cutoff cutoff = {c.inputs[2], c.inputs[3]};
    const Value p = PinvWithInfo(a, cutoff).result;
    da = PinvGradient(a, p, MatMul(dx, Adjoint(c.inputs[1])), cutoff);
    db = SumToShapeOf(MatMul(Adjoint(p), dx), c.inputs[1]);
  }
  if (ds) {
    const SingularTriples svd = SvdWithInfo(a).result;
    da = Plus(da, MatMul(svd.u * Cast(ds, a.dtype()), svd.vh));
  }
  return {SumToShapeOf(da, c.inputs[0]), db};
}

}  // namespace

void AddDecompositionRules(RuleTable& rules) {
  rules["Qr"] = WithKnownRanks(QrRule);
  rules["Eigh"] = WithKnownRanks(EighRule);
  rules["Eig"] = WithKnownRanks(EigRule);
  rules["Svd"] = WithKnownRanks(SvdRule);
  rules["Pinv"] = WithKnownRanks(PinvRule);
  rules["Lstsq"] = WithKnownRanks(LstsqRule);
}

}  // namespace cofactor
