#include "cofactor/autograd/training/steps.h"
#include "cofactor/ops/elementwise/elementwise.h"

namespace cofactor::training {
namespace {

constexpr double kDefaultRate = 0.01;

// `update` takes x, the state and the gradient, and returns the next x and state, which are written
// in place. The state starts as zeros of the given shapes.
absl::StatusOr<Step> StepBy(const GraphBuilder::Body& update, const std::vector<Shape>& state,
                            const Objective& objective, const SessionOptions& options) {
  Tensors arguments = {objective.start()};
  for (const Shape& shape : state) {
    COFACTOR_ASSIGN_OR_RETURN(arguments.emplace_back(), Zeros(shape, objective.start().device()));
  }
  arguments.push_back(objective.start());
  COFACTOR_ASSIGN_OR_RETURN(const Session session, Compile(arguments, update, options));
  return [session, arguments, &objective](Point& point) mutable -> absl::StatusOr<bool> {
    arguments.front() = point.x;
    arguments.back() = point.gradient;
    Tensors results(arguments.begin(), arguments.end() - 1);
    COFACTOR_RETURN_IF_ERROR(session.Run(arguments, results));
    COFACTOR_RETURN_IF_ERROR(objective.Evaluate(point));
    return true;
  };
}

}  // namespace

absl::StatusOr<Step> SgdStep(const Objective& objective, const FitOptions& options) {
  const auto update = [&](const Values& arguments) -> Values {
    const Value velocity = arguments[1] * options.momentum + arguments[2];
    return {arguments[0] - velocity * options.learning_rate.value_or(kDefaultRate), velocity};
  };
  return StepBy(update, {objective.start().shape()}, objective, options.session);
}

absl::StatusOr<Step> AdamStep(const Objective& objective, const FitOptions& options) {
  constexpr double kMeanDecay = 0.9;
  constexpr double kSquareDecay = 0.999;
  constexpr double kEpsilon = 1e-8;
  const auto update = [&](const Values& arguments) -> Values {
    const Value gradient = arguments[4];
    const Value mean = arguments[1] * kMeanDecay + gradient * (1 - kMeanDecay);
    const Value square = arguments[2] * kSquareDecay + gradient * gradient * (1 - kSquareDecay);
    const Value count = arguments[3] + 1;
    const auto unbiased = [&](Value average, double decay) {
      return average / (1 - Pow(ScalarLike(count, decay), count));
    };
    const Value step =
        unbiased(mean, kMeanDecay) / (Sqrt(unbiased(square, kSquareDecay)) + kEpsilon);
    return {arguments[0] - step * options.learning_rate.value_or(kDefaultRate), mean, square,
            count};
  };
  const Shape& shape = objective.start().shape();
  return StepBy(update, {shape, shape, {}}, objective, options.session);
}

}  // namespace cofactor::training
