// Derivatives and batching: inside a graph that is being built, and from graph to graph.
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

// Forward mode: how each output changes as each of `wrt` moves along its tangent.
std::vector<Value> Jvp(const std::vector<Value>& outputs, const std::vector<Value>& wrt,
                       const std::vector<Value>& tangents);
Value Jvp(Value y, Value x, Value tangent);

// Forward mode makes a pass for each element of the inputs, and reverse mode for each of the
// outputs. kAuto takes the fewer.
enum class JacobianMode { kAuto, kForward, kReverse };

// ∂y/∂x for a real x, with the axes of y and then those of x. The first `batch_dims` axes of both
// are independent items, and appear once. A node that mixes the items is refused.
Value Jacobian(Value y, Value x, int batch_dims = 0, JacobianMode mode = JacobianMode::kAuto);

// Calls `body` once, with an item of each of `batches`, and gives its results for all the items
// along their first axis. It may use any value from outside, which the items then share.
std::vector<Value> Vmap(const std::vector<Value>& batches, const GraphBuilder::Body& body);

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

// In these, `wrt` and `of` are as in GradientOptions.
struct JvpOptions {
  std::vector<std::string> wrt = {};
  std::vector<std::string> of = {};
  std::string suffix = "_tangent";
};
struct JacobianOptions {
  std::vector<std::string> wrt = {};
  std::vector<std::string> of = {};
  int batch_dims = 0;
  JacobianMode mode = JacobianMode::kAuto;  // of the first derivative, in a Hessian
};

// The graph with one more input, <name><suffix>, for each of `wrt`, and one more output for each of
// `of`. For a name in both lists that output is <name>_output<suffix>.
absl::StatusOr<Graph> JvpGraph(absl::StatusOr<Graph> graph, const JvpOptions& options = {});

// The graph with the outputs d_<of>_d_<wrt>.
absl::StatusOr<Graph> JacobianGraph(absl::StatusOr<Graph> graph,
                                    const JacobianOptions& options = {});

// The graph with the outputs d2_<of>_d_<a>_d_<b>, for each ordered pair of `wrt`.
absl::StatusOr<Graph> HessianGraph(absl::StatusOr<Graph> graph,
                                   const JacobianOptions& options = {});

struct VmapOptions {
  // Inputs that all items share, as they do weights and inputs with a default.
  std::vector<std::string> shared = {};
  std::string axis_name = "batch";  // it gets a number if the graph has a size of this name
};

// The graph with a new first axis on each output, on its state, and on each input that is not
// shared.
absl::StatusOr<Graph> VmapGraph(absl::StatusOr<Graph> graph, const VmapOptions& options = {});

// The names that an empty GradientOptions::wrt stands for.
std::vector<std::string> DifferentiableInputs(const Graph& graph);

inline bool IsDifferentiable(DType dtype) { return kInexactTypes.Has(dtype); }

}  // namespace cofactor
