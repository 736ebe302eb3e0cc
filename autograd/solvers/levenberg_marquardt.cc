// Each iteration linearises the residuals at a trial point, judges that point, and proposes the
// next: the δ that minimises ‖J·δ + r‖² + λ·‖D·δ‖². D has the largest norms that the columns of J
// have had (Moré, 1978), which it slowly forgets, and λ follows Nielsen (1999).
//
// Changes of the cost are fractions of it, so no unit matters and no square overflows. Near the end
// they drown in rounding, with half of the digits of x still to be found. A step whose promised
// gain is that small is called blind, and is judged by the slope at its end instead.
#include "cofactor/autograd/solvers/levenberg_marquardt.h"

#include <cmath>
#include <numbers>

#include "cofactor/ops/control/control.h"
#include "cofactor/ops/linalg/composed/diagonal.h"

namespace cofactor::solvers {
namespace {

// Beside the values of SolverStatus.
constexpr double kRunning = -1;
constexpr double kNeedsQr = -2;

// The worst that has happened to a step that was not blind, since the last success.
constexpr double kNoSetback = 0;
constexpr double kRejected = 1;
constexpr double kCostRose = 2;

double Code(SolverStatus status) { return static_cast<double>(status); }

struct Point {
  Value x;
  Value norm;       // as in Linearisation
  Value factor;     // as in Linearisation
  Value columns;    // the norms of those of J
  Value slopes;     // |Jᵀ·r| / columns, or 0 where a bound holds the unknown
  Value held;       // 1 there, and 0 elsewhere
  Value decrement;  // ‖J·δ‖ for the step without damping
  Value rounding;   // an estimate of the error of the residuals

  auto Fields() {
    return std::array{&x, &norm, &factor, &columns, &slopes, &held, &decrement, &rounding};
  }
  // The smallest fraction of the cost that can be told from rounding.
  Value Noise() const { return 4 * rounding / norm; }
  // Whether even the step without damping is blind, which shows a minimum.
  Value IsNear() const { return Less(Square(decrement / norm), Noise()); }
};

struct State {
  Point best;
  Value trial;
  Value promised;  // the fraction of the cost that the step to `trial` would save if r were linear
  Value scales;    // D
  Value damping;   // √λ
  Value growth;    // of the damping, at the next rejection
  Value length;    // the part of δ to take: near a minimum with large residuals, all of it may
                   // overshoot
  Value setback;
  Value iterations;
  Value status;

  // Whether the trial point is the start.
  Value IsFirst() const { return Less(iterations, 0); }

  std::vector<Value*> Fields() {
    std::vector all = {&trial,  &promised, &scales,     &damping, &growth,
                       &length, &setback,  &iterations, &status};
    std::ranges::copy(best.Fields(), std::back_inserter(all));
    return all;
  }
  Values Packed() {
    Values values;
    for (const Value* field : Fields()) values.push_back(*field);
    return values;
  }
  static State Unpacked(const Values& values) {
    State state;
    for (size_t i = 0; Value* field : state.Fields()) *field = values[i++];
    return state;
  }
};

// Of a trial point.
struct Verdict {
  Value is_usable;
  Value is_blind;
  Value succeeds;     // in lowering the cost by more than rounding could
  Value is_accepted;  // for that reason, or for its slope
  Value cost_rose;
  Value gain;  // what it saves of the cost, over what it promised
};

class Solver {
 public:
  Solver(const Problem& problem, Method method, Value start, Value max_iterations)
      : p_(problem),
        method_(method),
        eps_(EpsilonOf(problem.dtype())),
        least_damping_(eps_ * eps_),
        start_(start),
        start_magnitudes_(problem.Magnitudes(problem.Start())),
        max_iterations_(max_iterations) {}

  Solution RunIf(Value condition) const {
    const Value zeros = p_.ZeroStep();
    const Value zero = Number(0);
    State first{.best = {start_, Number(kNan), PadAxis(DiagonalMatrix(zeros), 1, 0, 1), zeros,
                         zeros, zeros, zero, zero},
                .trial = start_,
                .promised = zero,
                .scales = zeros,
                .damping = Number(0.003),
                .growth = Number(std::numbers::sqrt2),
                .length = Number(1),
                .setback = Number(kNoSetback),
                .iterations = Number(-1),
                .status = Number(kRunning)};
    const Values initial = first.Packed();
    const auto iterate = [&](Value, const Values& carried) {
      const State before = State::Unpacked(carried);
      const Point trial = Evaluate(before.trial);
      const Verdict verdict = Judge(trial, before);
      State state = Advance(before, trial, verdict);
      state.status = StatusAfter(before, trial, verdict, state);
      Propose(state);
      Values next = state.Packed();
      std::ranges::transform(next, carried, next.begin(), WithSizesOf);
      next.insert(next.begin(), Equal(state.status, kRunning));
      return next;
    };
    Values last = Loop({}, condition, initial, iterate);
    std::ranges::transform(last, initial, last.begin(), WithSizesOf);
    const State end = State::Unpacked(last);
    return {end.best.x, {end.best.norm, end.best.factor}, end.iterations, end.status};
  }

 private:
  Value Number(double x) const { return p_.builder().Scalar(x, p_.dtype()); }
  Value AnyOf(Value flags) const { return Any(flags, p_.dtype()); }

  // [R z] with more rows, which pull each unknown towards 0 by its weight.
  Value Damped(Value triangle, Value side, Value weights) const {
    return method_.Triangulated(Concat({Concat({Triu(triangle), Unsqueeze(side, {1})}, 1),
                                        PadAxis(DiagonalMatrix(weights), 1, 0, 1)},
                                       0));
  }

  // Whether the normal equations have kept most of their digits.
  Value IsReliable(const Point& at) const {
    const double least = p_.dtype() == kFloat32 ? 1e-17 : 1e-150;  // whose square is in range
    const Value pivots = Diagonal(TriangleOf(at.factor));
    return And(Not(AnyOf(Not(Greater(pivots, std::pow(eps_, 0.2) * at.columns + least)))),
               And(Greater(at.rounding, least), IsFinite(at.rounding + at.decrement)));
  }

  Point Evaluate(Value x) const {
    const auto [norm, factor] = p_.Linearise(x, method_);
    const Value triangle = Triu(TriangleOf(factor));
    const Value side = RightSideOf(factor);
    const Value columns = method_.NormOf(triangle, {0});
    const Value directions = Triu(triangle * (1 / OneIfZero(columns)));
    const Value gradient = MatMul(side, directions);
    const Value held = Cast(p_.Held(x, gradient), p_.dtype());
    const Value reachable =
        p_.has_bounds() ? RightSideOf(Damped(directions * (1 - held), side, held)) : side;
    return {x,
            norm,
            factor,
            columns,
            Abs(gradient) * (1 - held),
            held,
            method_.NormOf(reachable),
            eps_ * (norm + method_.NormOf(columns * p_.Magnitudes(x)))};
  }

  Verdict Judge(const Point& trial, const State& s) const {
    const Point& old = s.best;
    const Value is_usable =
        method_.by_qr ? IsFinite(trial.norm + trial.decrement + trial.rounding) : IsReliable(trial);
    const Value saved = Where(is_usable, 1 - Square(trial.norm / old.norm), kNan);
    const Value gain = saved / s.promised;
    const Value error = Maximum(old.rounding, trial.rounding) / old.norm;
    // A step after which an unknown hardly matters has likely led to a plateau, with no way back.
    const Value evaporates =
        And(AnyOf(Less(trial.columns, old.columns * 0.003)), Less(saved, 0.99));
    Value succeeds = And(And(Greater(gain, 1e-4), Greater(saved, error)), Not(evaporates));
    if (p_.has_bounds()) {  // The way to a bound may be too short to save anything.
      succeeds = Or(succeeds, And(Greater(saved, -error), Greater(Sum(trial.held), Sum(old.held))));
    }
    const Value was_near = old.IsNear();
    const Value is_blind = Or(was_near, Less(s.promised, old.Noise()));
    const Value flattens = Or(And(was_near, Less(trial.decrement, old.decrement)),
                              Less(Sum(trial.slopes), Sum(old.slopes) / 2));
    const Value cost_rose = Less(saved, -4 * old.Noise());
    const Value helps = And(And(is_blind, flattens), And(is_usable, Not(cost_rose)));
    return {is_usable, is_blind, succeeds, Or(succeeds, helps), cost_rose, gain};
  }

  // Takes the trial point or not, and adapts the length of the next step.
  State Advance(State s, Point trial, const Verdict& v) const {
    const Value is_first = s.IsFirst();
    const Value is_taken = Or(is_first, v.is_accepted);
    const Value was_near = s.best.IsNear();
    const Value gains_digits = And(v.is_accepted, Less(trial.decrement, 0.9 * s.best.decrement));
    for (size_t i = 0; Value* field : s.best.Fields())
      *field = Where(is_taken, *trial.Fields()[i++], *field);
    // A scale from long ago may hold its unknown back. While much damping is needed, it should.
    s.scales = Maximum(Where(Less(s.damping, 0.01), s.scales * 0.9, s.scales), s.best.columns);
    s.iterations = s.iterations + 1;

    const Value surprise = 2 * Minimum(v.gain, 1) - 1;
    const Value after_success = Sqrt(Maximum(1 - surprise * Square(surprise), 1.0 / 3));
    const Value change = Where(v.is_blind, 0.03, Where(v.succeeds, after_success, s.growth));
    s.damping = Maximum(s.damping * Where(is_first, 1, change), least_damping_);
    s.damping = Where(s.best.IsNear(), Minimum(s.damping, eps_), s.damping);
    s.length = Where(And(was_near, Not(gains_digits)), s.length / 2, s.length);
    const Value is_rejected = Not(Or(is_taken, v.is_blind));
    s.growth = Where(is_rejected, Minimum(s.growth * std::numbers::sqrt2, 4), std::numbers::sqrt2);
    s.setback = Where(is_rejected, Where(v.cost_rose, kCostRose, Maximum(s.setback, kRejected)),
                      Where(v.succeeds, kNoSetback, s.setback));
    return s;
  }

  Value StatusAfter(const State& before, const Point& trial, const Verdict& v,
                    const State& s) const {
    const Point& old = before.best;
    const Point& now = s.best;
    // No damping is left between steps that fail and steps that are blind.
    const Value is_stuck =
        And(And(v.is_blind, Not(Or(Or(v.succeeds, old.IsNear()), before.IsFirst()))),
            Or(Greater(before.setback, kNoSetback), Not(Greater(before.damping, least_damping_))));
    // Within the rounding of the residuals, only fast progress is worth another step.
    const Value has_all_digits =
        Or(And(Less(old.decrement, old.rounding), Greater(now.decrement, 0.1 * old.decrement)),
           Less(s.length, Where(Less(now.decrement, 16 * now.rounding), Number(1), 0.1)));
    // Residuals and unknowns that both go to 0 gain digits until they leave the range of the type.
    const double least = p_.dtype() == kFloat32 ? 1e-36 : 1e-306;
    const Value vanishes = And(Less(now.norm, least), Greater(Sum(now.columns), least / eps_));
    const Value is_level = Or(vanishes, Not(Greater(Sum(now.slopes), eps_ * now.norm)));
    const Value is_last = Not(Less(s.iterations, max_iterations_));

    // Each report overrules those before it.
    Value status = Number(kRunning);
    const auto report = [&](Value condition, SolverStatus news) {
      status = Where(condition, Code(news), status);
    };
    report(is_last, SolverStatus::kOutOfIterations);
    report(is_stuck, SolverStatus::kStalled);
    report(And(is_stuck, IsStationary(s)), SolverStatus::kConverged);
    report(Or(is_level, And(now.IsNear(), Or(has_all_digits, is_last))), SolverStatus::kConverged);
    if (const Value met = MeetsTolerance(old, now, v.gain, v.is_accepted))
      report(met, SolverStatus::kConverged);
    report(And(Equal(status, Code(SolverStatus::kConverged)), IsOnPlateau(s)),
           SolverStatus::kStalled);
    if (method_.by_qr)
      return Where(And(before.IsFirst(), Not(v.is_usable)), Code(SolverStatus::kBadStart), status);
    const Value matters = Or(before.IsFirst(), Less(trial.norm, 2 * old.norm));
    return Where(And(matters, Not(v.is_usable)), kNeedsQr, status);
  }

  // For a point from which no step helps, as where J is singular. A column that vanishes does so at
  // a minimum only if a longer step raises the cost: b² + 1 has one, and exp(−b) + 1 has none.
  Value IsStationary(const State& s) const {
    const Point& at = s.best;
    const Value shrunk = Where(Equal(s.setback, kCostRose), at.columns / OneIfZero(s.scales), 1);
    const Value slope = Max(at.slopes * shrunk);
    // Where all unknowns go to 0, only the start tells how small is small.
    const Value sizes = at.columns * start_magnitudes_;
    const Value least = Min(Where(Greater(start_magnitudes_, 0), sizes, Max(sizes)));
    return Or(Less(Square(slope / at.norm), 16 * at.Noise() + std::sqrt(eps_)),
              Less(at.decrement, std::pow(eps_, 2.0 / 3) * least));
  }

  // Whether residuals remain that have ceased to depend on an unknown, or depend on none.
  Value IsOnPlateau(const State& s) const {
    const Point& at = s.best;
    const Value lost = AnyOf(And(Equal(at.columns, 0), Greater(s.scales, 0)));
    return And(Or(lost, Equal(Sum(at.columns), 0)),
               And(Greater(at.norm, at.rounding), Equal(Sum(at.held), 0)));
  }

  // SciPy's three tests. Empty if none is asked for.
  Value MeetsTolerance(const Point& old, const Point& now, Value gain, Value moved) const {
    const LeastSquaresOptions& o = p_.options;
    Value met;
    const auto add = [&](Value test) { met = met ? Or(met, test) : test; };
    if (o.ftol > 0)
      add(And(moved, And(Less(1 - Square(now.norm / old.norm), o.ftol), Greater(gain, 0.25))));
    if (o.xtol > 0) add(And(moved, Less(L2Norm(now.x - old.x), o.xtol * (o.xtol + L2Norm(old.x)))));
    if (o.gtol > 0) add(Less(Max(now.slopes * now.columns), o.gtol));
    return met;
  }

  void Propose(State& s) const {
    const Point& at = s.best;
    const Value scales = OneIfZero(s.scales);
    const Value triangle = TriangleOf(at.factor) * ((1 - at.held) / scales);
    const Value damped =
        Damped(triangle, RightSideOf(at.factor) * (1 / at.norm), at.held + s.damping);
    const Value side = RightSideOf(damped);
    const Value scaled = Flat(
        TriangularSolveWithInfo(TriangleOf(damped), Unsqueeze(side, {1}), {.upper = true}).result);
    s.promised = Sum(Square(side)) + Sum(Square(scaled * s.damping));
    s.trial =
        p_.WithinBounds(p_.Plus(at.x, scaled * (at.held - 1) * (at.norm * s.length / scales)));
  }

  const Problem& p_;
  Method method_;
  double eps_;
  double least_damping_;
  Value start_;
  Value start_magnitudes_;
  Value max_iterations_;
};

}  // namespace

Solution LevenbergMarquardt(const Problem& problem) {
  GraphBuilder& builder = problem.builder();
  const double countable = 1 / EpsilonOf(problem.dtype());
  const Value limit = builder.Scalar(
      std::min(static_cast<double>(problem.options.max_iterations), countable), problem.dtype());
  const Solution fast =
      Solver(problem, {.by_qr = false}, problem.WithinBounds(problem.Start()), limit)
          .RunIf(builder.Scalar(1, kBool));
  const Value needs_qr = Equal(fast.status, kNeedsQr);
  const Solution careful =
      Solver(problem, {.by_qr = true}, fast.x, limit - fast.iterations).RunIf(needs_qr);
  return {careful.x,
          {Where(needs_qr, careful.there.norm, fast.there.norm),
           Where(needs_qr, careful.there.factor, fast.there.factor)},
          fast.iterations + Maximum(careful.iterations, 0),
          Where(needs_qr, careful.status, fast.status)};
}

}  // namespace cofactor::solvers
