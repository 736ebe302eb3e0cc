#pragma once

#include "cofactor/autograd/fit.h"
#include "cofactor/autograd/training/formula.h"

namespace cofactor::training {

// Weights, with the loss and its gradient there. Both tensors are on the device.
struct Point {
  Tensor x;
  Tensor gradient = {};
  double loss = 0;
  bool gradient_is_finite = false;
};

// A model's loss as a function of one float64 vector, which holds all the weights that are trained.
// So an optimiser sees no shapes or types, and small steps add up even for 16-bit weights.
class Objective {
 public:
  static absl::StatusOr<Objective> Create(Graph graph, const NamedTensors& inputs,
                                          const FitOptions& options);

  const Tensor& start() const { return start_; }
  // Fills in the point from its x, and reuses the memory of a gradient that it has.
  absl::Status Evaluate(Point& point) const;
  // The weights in their own shapes and types, in the order of FitOptions::wrt.
  absl::StatusOr<Tensors> Weights(const Tensor& x) const { return Call(unpack_, {x}); }

 private:
  Objective(Session evaluate, Session unpack, Tensors data, Tensor start)
      : evaluate_(std::move(evaluate)),
        unpack_(std::move(unpack)),
        data_(std::move(data)),
        start_(std::move(start)) {}

  Session evaluate_;  // takes the data and then x
  Session unpack_;
  Tensors data_;
  Tensor start_;
};

}  // namespace cofactor::training
