// The gradient of one operator. Rules are written with the builder functions, so what they build
// can be differentiated again.
#pragma once

#include <functional>

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

struct RuleContext {
  // Refuses the node. The rule returns this.
  std::vector<Value> Refuse(std::string_view why) const;

  GraphBuilder& builder;
  const Node& node;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  // The gradient of each output, in its shape; an empty Value if it is zero. At least one is not.
  std::vector<Value> cotangents;
  std::vector<bool> needs;  // for each input: is its gradient wanted?
  // For the limits at ties. The cotangents that the pass began with or got from a later
  // decomposition, and the outputs of those decompositions.
  std::span<const Value> seeds = {};
  std::span<const Value> held = {};
};

// Returns the gradient of each input, in its shape. One that is zero or not wanted may be an empty
// Value, or be left off the end. What is built and not wanted is dropped later. The gradient by a
// complex value is ∂/∂re + i·∂/∂im, so that of a holomorphic f is the cotangent times conj(f′).
using GradientRule = std::function<std::vector<Value>(const RuleContext&)>;

// Thread-safe. Fails if the operator is unknown or has a rule already.
absl::Status AddGradientRule(std::string_view op, GradientRule rule);
// Null if there is none.
const GradientRule* FindGradientRule(std::string_view op);

}  // namespace cofactor
