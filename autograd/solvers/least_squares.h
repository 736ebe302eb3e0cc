// Nonlinear least squares, as a transform from a model of residuals to a model of their minimum.
// docs/solvers.md has the contract.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// The values of the output `status`.
enum class SolverStatus {
  kConverged,
  kOutOfIterations,
  kBadStart,  // the residuals or their Jacobian are not finite there, or a check failed
  kStalled,   // no step lowers the cost, at a point that is not shown to be a minimum
};

struct LeastSquaresOptions {
  // The unknowns, which are inputs or weights, and the outputs that are residuals. The defaults are
  // those of GradientOptions.
  std::vector<std::string> wrt = {};
  std::vector<std::string> of = {};
  int64_t max_iterations = 100;
  // As in SciPy: "linear", "soft_l1", "huber", "cauchy" or "arctan".
  std::string loss = "linear";
  double f_scale = 1;
  // None, one for all, or one for each element of the unknowns, in their order.
  std::vector<double> lower = {};
  std::vector<double> upper = {};
  // SciPy's reasons to stop early. With 0, the solver goes on until only rounding is left.
  double ftol = 0;
  double xtol = 0;
  double gtol = 0;
  // For each unknown on a manifold, a model from (x, δ) to the moved x, which is x at δ = 0.
  std::map<std::string, Graph> plus = {};
};

// A graph with the same inputs, in which the unknowns are the start. Its outputs are
// <name>_solution for each of those, cost, covariance, iterations and status.
absl::StatusOr<Graph> LeastSquaresGraph(absl::StatusOr<Graph> graph,
                                        const LeastSquaresOptions& options = {});

}  // namespace cofactor
