// A small graph, or several, for every operator that has a gradient rule.
#pragma once

#include "support/device_test.h"

namespace cofactor::testing {

struct RuleCase {
  // Real parts are positive; square matrices are well-conditioned and need row swaps.
  NamedTensors Inputs(unsigned seed = 7) const;
  // With `named_dims`, every dimension of the inputs has a name of its own in place of a size.
  absl::StatusOr<Graph> Build(bool named_dims) const;

  std::string op;
  std::vector<Shape> shapes;
  GraphFunction function;
  DType dtype = kFloat64;
};

// Each in float64 and in complex128, as far as its operator takes them.
std::vector<RuleCase> RuleCases();

// For operators without a gradient, and for indices, pivots and counts that follow from the inputs.
std::vector<RuleCase> DiscreteCases();

}  // namespace cofactor::testing
