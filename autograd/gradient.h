// Reverse mode, as a transform from graph to graph.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// Adds the gradient of Σ outputs[i]·cotangents[i] with respect to each of `wrt`, which may be any
// floating-point values. Operators without a rule are all named in one error of the builder.
std::vector<Value> Vjp(const std::vector<Value>& outputs, const std::vector<Value>& cotangents,
                       const std::vector<Value>& wrt);

// The gradient of the sum of the elements of `loss`.
std::vector<Value> Grad(Value loss, const std::vector<Value>& wrt);
Value Grad(Value loss, Value wrt);

struct GradientOptions {
  // Names of inputs or weights. By default, the floating-point inputs that have no default value.
  std::vector<std::string> wrt = {};
  // Names of outputs. By default, the floating-point ones that are no state.
  std::vector<std::string> of = {};
  std::string suffix = "_grad";
};

// The graph with one more input, <output><suffix>, for each of `of`, and one more output,
// <name><suffix>, for each of `wrt`. For a name in both lists that output is <name>_input<suffix>.
absl::StatusOr<Graph> GradientGraph(absl::StatusOr<Graph> graph,
                                    const GradientOptions& options = {});

// The names that an empty GradientOptions::wrt stands for.
std::vector<std::string> DifferentiableInputs(const Graph& graph);

inline bool IsDifferentiable(DType dtype) { return kInexactTypes.Has(dtype); }

}  // namespace cofactor
