#include "cofactor/autograd/fit.h"

#include <cmath>

#include "cofactor/autograd/training/steps.h"

namespace cofactor {
namespace {

using training::Objective;
using training::Point;

absl::Status CheckOptions(const FitOptions& options) {
  const double rate = options.learning_rate.value_or(1);
  if (options.wrt.empty()) return Invalid("no weight is named to train");
  if (options.steps < 0) return Invalid("the number of steps is negative: ", options.steps);
  if (!std::isfinite(rate) || rate <= 0)
    return Invalid("the learning rate must be positive and finite, but is ", rate);
  if (std::isnan(options.momentum) || options.momentum < 0 || options.momentum >= 1)
    return Invalid("the momentum must be in [0, 1), but is ", options.momentum);
  if (options.momentum != 0 && options.optimizer != Optimizer::kSgd)
    return Invalid("only SGD takes a momentum");
  return absl::OkStatus();
}

absl::StatusOr<training::Step> ChosenStep(const Objective& objective, const FitOptions& options) {
  if (options.optimizer == Optimizer::kSgd) return SgdStep(objective, options);
  if (options.optimizer == Optimizer::kAdam) return AdamStep(objective, options);
  return LbfgsStep(objective, options);
}

absl::Status CheckFinite(const Point& point, std::string_view advice) {
  if (std::isfinite(point.loss) && point.gradient_is_finite) return absl::OkStatus();
  const char* what = std::isfinite(point.loss) ? ", but its gradient is not finite" : "";
  return absl::FailedPreconditionError(absl::StrCat("the loss is ", point.loss, what, advice));
}

}  // namespace

absl::StatusOr<FitResult> Fit(const absl::StatusOr<Graph>& graph, const NamedTensors& inputs,
                              const FitOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  COFACTOR_RETURN_IF_ERROR(CheckOptions(options));
  COFACTOR_ASSIGN_OR_RETURN(const Objective objective, Objective::Create(*graph, inputs, options));
  COFACTOR_ASSIGN_OR_RETURN(const training::Step step, ChosenStep(objective, options));
  Point point{objective.start()};
  COFACTOR_RETURN_IF_ERROR(objective.Evaluate(point));
  COFACTOR_RETURN_IF_ERROR(CheckFinite(point, " with the initial weights"));

  FitResult result{.weights = {}, .initial_loss = point.loss};
  while (result.steps < options.steps) {
    const std::string where = absl::StrCat("step ", result.steps + 1);
    COFACTOR_ASSIGN_OR_RETURN(const bool moved, Annotate(step(point), where));
    if (!moved) break;
    COFACTOR_RETURN_IF_ERROR(Annotate(CheckFinite(point, ": try a lower learning rate"), where));
    ++result.steps;
    if (options.on_step) options.on_step(result.steps, point.loss);
  }
  result.loss = point.loss;
  COFACTOR_ASSIGN_OR_RETURN(const training::Tensors weights, objective.Weights(point.x));
  for (size_t i = 0; i < weights.size(); ++i) result.weights[options.wrt[i]] = weights[i];
  return result;
}

}  // namespace cofactor
