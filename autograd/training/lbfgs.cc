#include <cmath>

#include "cofactor/autograd/training/steps.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor::training {
namespace {

constexpr int64_t kHistory = 20;
constexpr int kMaxTrials = 40;
// Wolfe's conditions: the share of the predicted decrease that a step must reach, and the share of
// the slope that may be left.
constexpr double kDecrease = 1e-4;
constexpr double kCurvature = 0.9;

Value Dot(Value a, Value b) { return Sum(a * b); }

// From the gradient g and the rows of S and Y, which are the last changes of x and of g, oldest
// first and zero where there is none yet. Gives the direction −H·g and the slope along it. The two
// loops of the usual recursion are two solves with the upper triangle of S·Yᵀ.
Values Direction(const Values& arguments) {
  const Value g = Unsqueeze(arguments[0], {1});
  const Value s = arguments[1];
  const Value y = arguments[2];
  const Value curvatures = Sum(s * y, {1}, true);
  Value r = MatMul(s, MatrixTranspose(y));
  r = r + EyeLike(r) * Cast(Equal(curvatures, 0), kFloat64);
  const auto last = [](Value rows) { return Slice(rows, 0, kHistory - 1, kHistory); };
  // The first step has length 1.
  const Value scale =
      Where(Greater(last(curvatures), 0), last(curvatures) / Dot(last(y), last(y)), 1 / L2Norm(g));

  const Value alpha = TriangularSolve(r, MatMul(s, g), {.upper = true});
  const Value partial = (g - MatMul(MatrixTranspose(y), alpha)) * scale;
  const Value rest = TriangularSolve(MatrixTranspose(r), curvatures * alpha - MatMul(y, partial));
  const Value direction = -(partial + MatMul(MatrixTranspose(s), rest));
  return {Squeeze(direction, {1}), Dot(direction, g)};
}

// From S, Y and the x and g before and after a step. Without positive curvature they stay.
Values Remember(const Values& arguments) {
  const Value s = arguments[4] - arguments[2];
  const Value y = arguments[5] - arguments[3];
  const Value is_convex = Greater(Dot(s, y), 1e-10 * L2Norm(s) * L2Norm(y));
  const auto pushed = [&](Value rows, Value row) {
    return Where(is_convex, Concat({Slice(rows, 0, 1, kHistory), Unsqueeze(row, {0})}, 0), rows);
  };
  return {pushed(arguments[0], s), pushed(arguments[1], y)};
}

struct Lbfgs {
  absl::StatusOr<bool> operator()(Point& point) {
    COFACTOR_ASSIGN_OR_RETURN(const Tensors found,
                              Call(direction, {point.gradient, history[0], history[1]}));
    COFACTOR_ASSIGN_OR_RETURN(const double slope, ReadScalar(found[1]));
    if (!std::isless(slope, 0)) return false;
    COFACTOR_ASSIGN_OR_RETURN(const std::optional<Point> next, Search(point, found[0], slope));
    if (!next) return false;
    COFACTOR_ASSIGN_OR_RETURN(history, Call(remember, {history[0], history[1], point.x,
                                                       point.gradient, next->x, next->gradient}));
    point = *next;
    return true;
  }

  // Brackets a length that meets Wolfe's conditions. If there is none, a point that is lower will
  // do. A singular matrix or a loss that is not finite only shows that a trial went too far.
  absl::StatusOr<std::optional<Point>> Search(const Point& from, const Tensor& along,
                                              double slope) const {
    std::optional<Point> lower;
    double too_short = 0;
    double too_long = INFINITY;
    double length = first_length;
    for (int trial = 0; trial < kMaxTrials; ++trial) {
      COFACTOR_ASSIGN_OR_RETURN(const Tensors moved,
                                Call(move, {from.x, along, Tensor::Scalar(length)}));
      Point point{moved[0]};
      const absl::Status status = objective->Evaluate(point);
      if (!absl::IsFailedPrecondition(status)) COFACTOR_RETURN_IF_ERROR(status);
      if (point.gradient_is_finite && std::isfinite(point.loss) &&
          point.loss < from.loss + kDecrease * length * slope) {
        lower = point;
        COFACTOR_ASSIGN_OR_RETURN(const Tensors product, Call(dot, {point.gradient, along}));
        COFACTOR_ASSIGN_OR_RETURN(const double slope_there, ReadScalar(product[0]));
        if (slope_there >= kCurvature * slope) break;
        too_short = length;
      } else {
        too_long = length;
      }
      length =
          std::isinf(too_long) ? 4 * length : std::lerp(too_short, too_long, lower ? 0.5 : 0.25);
    }
    return lower;
  }

  const Objective* objective;
  Session direction;
  Session remember;
  Session move;
  Session dot;
  Tensors history;  // S and Y
  double first_length;
};

}  // namespace

absl::StatusOr<Step> LbfgsStep(const Objective& objective, const FitOptions& options) {
  const Tensor& x = objective.start();
  const SessionOptions& on = options.session;
  COFACTOR_ASSIGN_OR_RETURN(const Tensor rows, Zeros({kHistory, x.size()}, x.device()));
  const auto moved = [](const Values& a) { return Values{a[0] + a[1] * a[2]}; };
  const auto product = [](const Values& a) { return Values{Dot(a[0], a[1])}; };
  COFACTOR_ASSIGN_OR_RETURN(const Session direction, Compile({x, rows, rows}, Direction, on));
  COFACTOR_ASSIGN_OR_RETURN(const Session remember,
                            Compile({rows, rows, x, x, x, x}, Remember, on));
  COFACTOR_ASSIGN_OR_RETURN(const Session move, Compile({x, x, Tensor::Scalar(1.0)}, moved, on));
  COFACTOR_ASSIGN_OR_RETURN(const Session dot, Compile({x, x}, product, on));
  return Lbfgs{
      &objective, direction, remember, move, dot, {rows, rows}, options.learning_rate.value_or(1)};
}

}  // namespace cofactor::training
