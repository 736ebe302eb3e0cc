// The discrete Lyapunov and Riccati equations, by doubling: after k steps, the sum or the recursion
// that defines X has gone 2ᵏ terms far. The gradient of either is one more Lyapunov equation.
#include <cmath>

#include "cofactor/autograd/solvers/matrix_functions.h"
#include "cofactor/autograd/solvers/parts.h"
#include "cofactor/ops/control/any_item.h"
#include "cofactor/ops/control/control.h"

namespace cofactor {
namespace solvers {
namespace {

// Of an equation that is solved as a linear system, with n⁴ elements.
constexpr int kMaxDirectOrder = 32;
// Forward mode over reverse mode takes three gradients. Further ones go through the iterations.
constexpr int kImplicitOrders = 3;

Value Sandwich(Value a, Value x) { return MatMul(a, MatMul(x, Adjoint(a))); }
Value SolveOrNan(Value a, Value b) { return SolveWithInfo(a, b).result; }

Values WithOneBatch(Values stacks) {
  Value all = Largest(stacks[0]);
  for (size_t i = 1; i < stacks.size(); ++i) all = all + Largest(stacks[i]);
  for (Value& x : stacks) x = Expand(x, Concat({ShapeOf(all, 0, -2), ShapeOf(x, -2)}, 0));
  return stacks;
}

// Repeats `step` for each matrix until the first of the values, a power of A, has vanished, and
// gives the last of them. That is NaN if it takes more terms than about 1/eps to the power `reach`.
Value Doubling(Values values, double reach, const std::function<Values(const Values&)>& step) {
  const Value size = Largest(StopGradient(values[0]));
  const double eps = EpsilonOf(size.dtype());
  const Value steps = FullLike(size, std::ceil(-std::log2(eps) * reach));
  const Value all = Greater(steps, 0);
  const Value like = values.back();
  values.insert(values.begin(), {all, steps});
  const Values last = Loop({}, AnyItem(all), values, [&](Value, const Values& carried) {
    const Value active = carried[0];
    const Value power = Largest(StopGradient(carried[2]));
    const Value left = carried[1] - 1;
    const Value still =
        And(And(active, Greater(left, 0)), And(Greater(power, std::sqrt(eps)), IsFinite(power)));
    const Values stepped = step({carried.begin() + 2, carried.end()});
    Values next = {AnyItem(still), still, Where(active, left, carried[1])};
    for (size_t i = 0; i < stepped.size(); ++i)
      next.push_back(Where(active, stepped[i], carried[2 + i]));
    std::transform(next.begin() + 1, next.end(), carried.begin(), next.begin() + 1, WithSizesOf);
    return next;
  });
  return WithSizesOf(Where(Less(Largest(last[2]), std::sqrt(eps)), last.back(), kNan), like);
}

// Σ Aᵏ·Q·(Aᴴ)ᵏ
Value LyapunovSum(Value a, Value q) {
  return Doubling({a, q}, 0.95, [](const Values& v) {
    return Values{MatMul(v[0], v[0]), v[1] + Sandwich(v[0], v[1])};
  });
}

// (I − A ⊗ Ā)·vec(X) = vec(Q)
Value LyapunovSystem(Value a, Value q) {
  const Value batch = ShapeOf(q, 0, -2);
  const Value count = ElementCount(q, q.rank() - 2);
  const Value product = Reshape(Unsqueeze(a, {-3, -1}) * Unsqueeze(Conj(a), {-4, -2}),
                                Concat({batch, count, count}, 0));
  const Value side = Reshape(q, Concat({batch, count, q.builder().Vector({1})}, 0));
  return Reshape(SolveOrNan(EyeLike(product) - product, side), ShapeOf(q));
}

Value AnyLyapunov(Value a, Value q) {
  const Value sum = LyapunovSum(a, q);
  if (a.dim(-1).size.value_or(0) > kMaxDirectOrder) return sum;
  const Value failed = Not(IsFinite(Largest(sum)));
  Value is_wanted = AnyItem(failed);
  if (!a.dim(-1).size) is_wanted = And(is_wanted, Less(SizeAlong(a, -1), kMaxDirectOrder + 1));
  const Values x = If(
      is_wanted, [&] { return Values{Where(failed, LyapunovSystem(a, q), sum)}; },
      [&] { return Values{sum}; });
  return WithSizesOf(x[0], q);
}

// With Λ = Aᴴ·Λ·A + G, the gradients are Λ·A·Xᴴ + Λᴴ·A·X and Λ.
Value Lyapunov(Value (*solve)(Value, Value), Value a, Value q, int orders) {
  if (orders == 0) return solve(a, q);
  return WithGradient(solve(StopGradient(a), StopGradient(q)), {a, q}, [&](Value x, Value g) {
    const Value adjoint = Lyapunov(solve, Adjoint(a), g, orders - 1);
    return Values{MatMul(adjoint, MatMul(a, Adjoint(x))) + MatMul(Adjoint(adjoint), MatMul(a, x)),
                  adjoint};
  });
}

struct Riccati {
  // R + Bᴴ·X·B
  Value Weight(Value x) const { return r + Sandwich(Adjoint(b), x); }
  // K, for the control u = −K·x
  Value Gain(Value x) const { return SolveOrNan(Weight(x), MatMul(Adjoint(b), MatMul(x, a))); }
  Value ClosedLoop(Value gain) const { return a - MatMul(b, gain); }
  Value Residual(Value x, Value gain) const {
    return HermitianPart(Sandwich(Adjoint(ClosedLoop(gain)), x) + Sandwich(Adjoint(gain), r) + q -
                         x);
  }

  // The error of a guess obeys a Riccati equation too, which the structure-preserving doubling of
  // Chu, Fan, Lin and Wang (2004) solves. From a positive definite guess, R and Q may be singular.
  Value Corrected(Value guess) const {
    const Value gain = Gain(guess);
    const Value control = MatMul(b, SolveOrNan(Weight(guess), Adjoint(b)));
    const auto step = [](const Values& v) {
      const auto [power, g, h] = std::tie(v[0], v[1], v[2]);
      const Value w = EyeLike(g) + MatMul(g, h);
      const Value damped = SolveOrNan(w, power);
      return Values{MatMul(power, damped), HermitianPart(g + Sandwich(power, SolveOrNan(w, g))),
                    HermitianPart(h + MatMul(Adjoint(power), MatMul(h, damped)))};
    };
    // Rounding can move an eigenvalue of the closed loop well off the unit circle.
    return guess + Doubling({ClosedLoop(gain), control, Residual(guess, gain)}, 0.7, step);
  }

  // The second correction restores the digits that the first guess cost.
  Value Solve() const {
    const Value of_controls = Largest(r) / OneIfZero(Square(Largest(b)));
    const Value scale = OneIfZero(Where(Greater(Largest(q), 0), Largest(q), of_controls));
    const Value guess = WithSizesOf(EyeLike(q) * Cast(scale, q.dtype()), q);
    const Value x = Corrected(Corrected(guess));
    const double tolerance = std::sqrt(EpsilonOf(scale.dtype()));
    const Value terms = Largest(x) + Largest(Sandwich(Adjoint(a), x)) + tolerance * scale;
    return FailUnless(x, Less(Largest(Residual(x, Gain(x))), tolerance * terms), {a, b, q, r},
                      "SolveDiscreteRiccati", "no stabilising solution");
  }

  // X = Fᴴ·X·F + Kᴴ·R·K + Q for the closed loop F, and that is level in K.
  Values PullBack(Value x, Value cotangent) const {
    const Value gain = Gain(x);
    const Value loop = ClosedLoop(gain);
    const Value adjoint =
        Lyapunov(LyapunovSum, loop, HermitianPart(cotangent), kImplicitOrders - 1);
    const Value of_a = 2 * MatMul(x, MatMul(loop, adjoint));
    return {of_a, -MatMul(of_a, Adjoint(gain)), adjoint, Sandwich(gain, adjoint)};
  }

  Value a;
  Value b;
  Value q;
  Value r;
};

}  // namespace
}  // namespace solvers

Value SolveDiscreteLyapunov(Value a, Value q) {
  if (!a || !q) return {};
  const Value n = ShapeOf(a, -1);
  const std::string message = "SolveDiscreteLyapunov needs square matrices of one order";
  const Values v = solvers::WithOneBatch(
      {solvers::Matrices(a, n, n, message), solvers::Matrices(q, n, n, message)});
  if (!a.builder().status().ok()) return v[0];
  const Value x = solvers::Lyapunov(solvers::AnyLyapunov, v[0], v[1], solvers::kImplicitOrders);
  return Cast(solvers::FailUnless(x, solvers::IsFinite(solvers::Largest(x)), v,
                                  "SolveDiscreteLyapunov", "A is not stable"),
              a.dtype());
}

Value SolveDiscreteRiccati(Value a, Value b, Value q, Value r) {
  if (!a || !b || !q || !r) return {};
  const Value n = ShapeOf(a, -1);
  const Value m = ShapeOf(b, -1);
  const auto checked = [](Value x, Value rows, Value columns, std::string_view what) {
    return solvers::Matrices(x, rows, columns, absl::StrCat("SolveDiscreteRiccati needs ", what));
  };
  const Values v = solvers::WithOneBatch(
      {checked(a, n, n, "a square A"), checked(b, n, m, "a B with as many rows as A"),
       solvers::HermitianPart(checked(q, n, n, "a Q of the size of A")),
       solvers::HermitianPart(checked(r, m, m, "a square R with as many columns as B"))});
  if (!a.builder().status().ok()) return v[0];
  const solvers::Riccati fixed{StopGradient(v[0]), StopGradient(v[1]), StopGradient(v[2]),
                               StopGradient(v[3])};
  const solvers::Riccati equation{v[0], v[1], v[2], v[3]};
  return Cast(solvers::WithGradient(fixed.Solve(), v,
                                    std::bind_front(&solvers::Riccati::PullBack, equation)),
              a.dtype());
}

}  // namespace cofactor
