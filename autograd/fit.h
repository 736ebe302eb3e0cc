// Training: finds the weights that minimise an output of a graph.
#pragma once

#include <functional>
#include <optional>

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

enum class Optimizer { kAdam, kSgd, kLbfgs };

struct FitOptions {
  // An output. The loss is the sum of its elements.
  std::string loss = {};
  // Weights, or inputs, which start from the values that are given for them.
  std::vector<std::string> wrt = {};
  Optimizer optimizer = Optimizer::kAdam;
  // L-BFGS stops sooner once it cannot lower the loss.
  int64_t steps = 1000;
  // By default 0.01. For L-BFGS it is the length that each line search tries first, by default 1.
  std::optional<double> learning_rate = {};
  // For SGD, in [0, 1).
  double momentum = 0;
  SessionOptions session = {};
  // Called after each step, with the number of steps so far and the loss that they have led to.
  std::function<void(int64_t steps, double loss)> on_step = {};
};

struct FitResult {
  NamedTensors weights;  // on the session's device
  double initial_loss = 0;
  double loss = 0;  // with `weights`
  int64_t steps = 0;
};

// Every step reads all of `inputs`. They, the weights and the optimiser's state stay on the device,
// and the host reads only scalars. A loss or gradient that is not finite is an error.
absl::StatusOr<FitResult> Fit(const absl::StatusOr<Graph>& graph, const NamedTensors& inputs,
                              const FitOptions& options);

}  // namespace cofactor
