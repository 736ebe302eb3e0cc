// At the solution, G = ∂cost/∂δ is 0 for any data p. So ∂δ/∂p = −H⁻¹·∂G/∂p, where H = ∂G/∂δ is the
// true Hessian. That formula reads the solution, and so can be differentiated to any order.
#include "cofactor/autograd/solvers/implicit.h"

#include "cofactor/autograd/solvers/levenberg_marquardt.h"
#include "cofactor/ops/linalg/composed/diagonal.h"

namespace cofactor::solvers {
namespace {

// (RᵀR)⁻¹. It is infinite if R is singular to working precision, in any units of the unknowns.
Value Covariance(Value triangle) {
  const Value columns = StopGradient(OneIfZero(L2Norm(triangle, {0})));
  const Value inverse =
      TriangularSolveWithInfo(triangle / columns, EyeLike(triangle), {.upper = true}).result;
  const Value root = inverse / Unsqueeze(columns, {1});
  const Value is_regular = Less(Max(Abs(inverse)), 1 / (16 * EpsilonOf(triangle.dtype())));
  return Where(is_regular, MatMul(root, MatrixTranspose(root)), kInfinity);
}

// H⁻¹·b among the unknowns that are not held. A ridge as small as the rounding of H keeps a
// singular H from spoiling the combinations of unknowns that the data do determine.
Value SolveAmongFree(Value hessian, Value b, Value held) {
  const Value diagonal = StopGradient(Abs(Diagonal(hessian)));
  const Value is_fixed = Or(held, Equal(diagonal, 0));
  const Value scales = Where(is_fixed, 0, 1 / Sqrt(diagonal));
  const Value ridge = Where(is_fixed, 1, ScalarLike(b, 2 * EpsilonOf(b.dtype())));
  const Value scaled = hessian * scales * Unsqueeze(scales, {1}) + DiagonalMatrix(ridge);
  return Flat(SolveWithInfo(scaled, Unsqueeze(b * scales, {1})).result) * scales;
}

// The floating-point inputs that are no unknowns.
Values DataOf(const Problem& p) {
  Values data;
  for (size_t i = 0; i < p.inputs.size(); ++i) {
    if (IsDifferentiable(p.inputs[i].dtype()) &&
        std::ranges::count(p.unknowns, i, &Unknown::input) == 0)
      data.push_back(p.inputs[i]);
  }
  return data;
}

Problem Through(const Problem& p, Value (*function)(Value)) {
  Values inputs = p.inputs;
  for (Value& input : inputs) input = IsDifferentiable(input.dtype()) ? function(input) : input;
  return p.With(inputs);
}

// A problem with a bad start has no gradient, and neither does a result that the loss leaves out.
// So their NaN never reaches data that a batch shares.
Values WithoutStrayNan(Values gradients, Value cotangent, Value is_bad) {
  const Value is_unused = Equal(Sum(Abs(cotangent)), 0);
  for (Value& gradient : gradients)
    gradient = Where(Or(is_bad, And(is_unused, IsNan(gradient))), 0, gradient);
  return gradients;
}

}  // namespace

Results SolveDifferentiably(const Problem& problem) {
  const Problem fixed = Through(problem, StopGradient);
  const Solution found = LevenbergMarquardt(fixed);
  const Value is_bad = Equal(found.status, static_cast<double>(SolverStatus::kBadStart));
  const Value triangle = Triu(TriangleOf(found.there.factor));
  Values data = DataOf(problem);

  // Each gradient is by copies of the data, from which no path leads to the solution.
  const Value x = WithGradient(found.x, data, [&](Value at, Value cotangent) {
    const Problem p = Through(problem, Identity);
    const Value step = fixed.ZeroStep();
    const Value moved = p.Plus(at, step);
    const Value along_step = Vjp({moved}, {cotangent}, {step})[0];
    const Value gradient = Grad(p.Cost(p.Residuals(moved)), step);
    const Value hessian = Jacobian(gradient, step, 0, JacobianMode::kForward);
    const Value adjoint = SolveAmongFree(hessian, along_step, p.Held(at, gradient));
    return WithoutStrayNan(Vjp({gradient}, {-adjoint}, DataOf(p)), cotangent, is_bad);
  });
  // The cost is level in x.
  const Value cost =
      WithGradient(Square(found.there.norm) * 0.5, data, [&](Value, Value cotangent) {
        const Problem p = Through(problem, Identity);
        return WithoutStrayNan(Vjp({p.Cost(p.Residuals(x))}, {cotangent}, DataOf(p)), cotangent,
                               is_bad);
      });
  if (!data.empty()) data.push_back(x);
  const Value covariance =
      WithGradient(Where(is_bad, kNan, Covariance(triangle)), data, [&](Value, Value cotangent) {
        const Problem p = Through(problem, Identity);
        Values wrt = DataOf(p);
        wrt.push_back(Identity(x));
        const Value again = Covariance(TriangleOf(p.Linearise(wrt.back(), {.by_qr = true}).factor));
        return WithoutStrayNan(Vjp({again}, {cotangent}, wrt), cotangent, is_bad);
      });
  return {x, cost, covariance, Cast(found.iterations, kInt64), Cast(found.status, kInt64)};
}

}  // namespace cofactor::solvers
