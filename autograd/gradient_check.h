// Checks the gradient of a graph against finite differences, and its forward mode against that.
#pragma once

#include "cofactor/runtime/graph/graph.h"
#include "cofactor/runtime/session/session_options.h"

namespace cofactor {

struct GradientCheckOptions {
  std::vector<std::string> wrt = {};  // as in GradientOptions
  int order = 1;                      // 2 also checks the gradient of the gradient
  // A value with more elements has this many of them checked, and one random direction through all.
  int max_elements = 128;
  double tolerance = 1e-6;  // relative
  uint64_t seed = 0;
  SessionOptions session = {};
};

// One derivative, found in both ways.
struct GradientComparison {
  int order = 1;
  std::string value;  // what was varied
  std::string where;  // "[0,1]", "[0,1].imag", " along a random direction" or " in forward mode"
  double analytic = 0;
  double numeric = 0;
  double excess = 0;  // their difference over what is allowed: above 1 fails
};

struct GradientReport {
  bool passed() const { return worst.excess <= 1; }
  // A few lines for a person.
  std::string ToString() const;

  GradientComparison worst;
  int compared = 0;
  // Comparisons that passed only because the differences did not settle, as at a jump.
  int inconclusive = 0;
  // After a failure: the first node whose own rule fails at the values that it meets, or whose
  // eigenvalues or singular values tie; if there is one.
  std::string faulty_node;
  std::string tie;  // which values those are
};

// The graph is widened to 64-bit parts and each step is scaled to its data, so a float32 model
// raises no false alarm. The outputs are weighted by seeded random cotangents. An error means that
// the check could not be made.
absl::StatusOr<GradientReport> CheckGradient(const absl::StatusOr<Graph>& graph,
                                             const NamedTensors& inputs,
                                             const GradientCheckOptions& options = {});

}  // namespace cofactor
