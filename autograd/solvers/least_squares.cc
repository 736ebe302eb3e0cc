// Checks the options against the model, and names the results.
#include "cofactor/autograd/solvers/least_squares.h"

#include <cmath>

#include "cofactor/autograd/solvers/implicit.h"
#include "cofactor/autograd/solvers/soft_checks.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace solvers {
namespace {

absl::Status CheckNumbers(const LeastSquaresOptions& o) {
  if (o.max_iterations < 0) return Invalid("max_iterations is negative: ", o.max_iterations);
  if (!std::isfinite(o.f_scale) || o.f_scale <= 0)
    return Invalid("f_scale must be positive and finite, not ", o.f_scale);
  for (const auto& [name, x] : {std::pair{"ftol", o.ftol}, {"xtol", o.xtol}, {"gtol", o.gtol}}) {
    if (!std::isfinite(x) || x < 0) return Invalid(name, " must be finite and at least 0, not ", x);
  }
  return absl::OkStatus();
}

// The model with only the residuals as outputs, and with its weights as more inputs, so that all
// copies of it share them.
absl::StatusOr<Graph> ResidualModel(Graph graph, const std::vector<std::string>& of) {
  const std::vector<GraphOutput> outputs = std::exchange(graph.outputs, {});
  for (const GraphOutput& output : outputs) {
    if (of.empty() && output.updates.empty() && IsDifferentiable(graph[output.value].type.dtype))
      graph.outputs.push_back(output);
  }
  for (const std::string& name : of) {
    const auto output = std::ranges::find(outputs, name, &GraphOutput::name);
    if (output == outputs.end()) return Invalid("the model has no output \"", name, "\"");
    graph.outputs.push_back(*output);
  }
  if (graph.outputs.empty()) return Invalid("the model has no floating-point output to minimise");
  for (const GraphOutput& output : graph.outputs) {
    const TensorType& type = graph[output.value].type;
    if (!IsDifferentiable(type.dtype) || kComplexTypes.Has(type.dtype))
      return Invalid("\"", output.name, "\" is ", ToString(type),
                     ", but residuals are real floats");
  }
  COFACTOR_ASSIGN_OR_RETURN(graph, WithNanForFailedChecks(std::move(graph)));
  for (const Node& node : graph.nodes) {
    if (node.Contains({"Draw"}))
      return Invalid(node.Describe(), " draws random numbers, so the residuals have no minimum");
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph[id].is_weight && IsDifferentiable(graph[id].type.dtype)) graph.inputs.push_back({id});
  }
  return graph;
}

absl::Status CheckPlus(const Graph& plus, const ValueInfo& x) {
  const auto is_like_x = [&](ValueId id) { return MayBeEqual(plus[id].type, x.type); };
  if (plus.inputs.size() != 2 || plus.outputs.size() != 1 || !is_like_x(plus.inputs[0].value) ||
      !is_like_x(plus.outputs[0].value)) {
    return Invalid("the `plus` of \"", x.name, "\" must take ", ToString(x.type),
                   " and a step, and give one ", ToString(x.type));
  }
  const TensorType& step = plus[plus.inputs[1].value].type;
  if (step.dtype == x.type.dtype && step.shape()) return absl::OkStatus();
  return Invalid("the step of \"", x.name, "\" is ", ToString(step), ", but must be ",
                 NameOf(x.type.dtype), " with a fixed shape");
}

absl::StatusOr<std::vector<Unknown>> FindUnknowns(const Graph& model,
                                                  const LeastSquaresOptions& options) {
  std::vector<Unknown> unknowns;
  for (const std::string& name : options.wrt) {
    COFACTOR_ASSIGN_OR_RETURN(const size_t input, model.FindInput(name));
    if (std::ranges::count(unknowns, input, &Unknown::input) > 0)
      return Invalid("\"", name, "\" is among the unknowns twice");
    Unknown& unknown = unknowns.emplace_back(input);
    const ValueInfo& x = model[model.inputs[input].value];
    const DType first = model[model.inputs[unknowns[0].input].value].type.dtype;
    if (x.type.dtype != first || (first != kFloat32 && first != kFloat64) || !x.type.dims) {
      return Invalid("\"", name, "\" is ", ToString(x.type),
                     ", but the unknowns must be all float32 or all float64, with known ranks");
    }
    if (x.type.shape() && Product(*x.type.shape()) == 0)
      return Invalid("the unknown \"", name, "\" is empty: ", ToString(x.type));
    if (!options.plus.contains(name)) continue;
    unknown.plus = &options.plus.at(name);
    COFACTOR_RETURN_IF_ERROR(CheckPlus(*unknown.plus, x));
  }
  if (unknowns.empty()) return Invalid("the model has no floating-point input to solve for");
  for (const auto& [name, plus] : options.plus) {
    if (std::ranges::count(options.wrt, name) == 0)
      return Invalid("there is a `plus` for \"", name, "\", which is not among the unknowns");
  }
  return unknowns;
}

absl::Status CheckBounds(const Problem& p) {
  const std::vector<double>& lower = p.options.lower;
  const std::vector<double>& upper = p.options.upper;
  const auto at = [](const std::vector<double>& bounds, size_t i, double none) {
    return bounds.empty() ? none : bounds[std::min(i, bounds.size() - 1)];
  };
  size_t count = 0;
  for (const Unknown& unknown : p.unknowns) {
    const ValueInfo& x = p.inputs[unknown.input].info();
    if (!x.type.shape() && std::max(lower.size(), upper.size()) > 1)
      return Invalid("\"", x.name, "\" is ", ToString(x.type),
                     ", so each bound must be one number");
    for (int64_t i = 0; i < Product(x.type.shape().value_or(Shape())); ++i, ++count) {
      const double low = at(lower, count, -kInfinity);
      const double high = at(upper, count, kInfinity);
      if (std::isunordered(low, high) || low > high || low == kInfinity || high == -kInfinity) {
        return Invalid("no number lies between the bounds ", low, " and ", high, " of element ", i,
                       " of \"", x.name, "\"");
      }
      if (unknown.plus != nullptr && (std::isfinite(low) || std::isfinite(high)))
        return Invalid("\"", x.name, "\" is on a manifold, so its bounds must be infinite");
    }
  }
  for (const size_t given : {lower.size(), upper.size()}) {
    if (given > 1 && given != count)
      return Invalid("there are ", given, " bounds on one side, but ", count, " unknown numbers");
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> SolverOf(const Graph& graph, LeastSquaresOptions options) {
  COFACTOR_RETURN_IF_ERROR(CheckNumbers(options));
  COFACTOR_ASSIGN_OR_RETURN(const Loss loss, Loss::Named(options.loss));
  if (options.wrt.empty()) options.wrt = DifferentiableInputs(graph);
  for (auto& [name, plus] : options.plus) {
    COFACTOR_ASSIGN_OR_RETURN(plus, WithNanForFailedChecks(std::move(plus)));
    for (ValueInfo& value : plus.values) {
      if (value.constant.defined()) value = {.type = value.type, .constant = value.constant};
    }
  }
  COFACTOR_ASSIGN_OR_RETURN(const Graph model, ResidualModel(graph, options.of));
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Unknown> unknowns, FindUnknowns(model, options));

  GraphBuilder builder;
  Values inputs;
  for (const auto& [id, default_value] : model.inputs) {
    inputs.push_back(model[id].is_weight
                         ? CopyOfConstant(builder, model[id])
                         : builder.Input(model[id].name, model[id].type, default_value));
  }
  const Problem problem{model, inputs, unknowns, loss, options};
  COFACTOR_RETURN_IF_ERROR(CheckBounds(problem));
  const Results results = SolveDifferentiably(problem);
  const auto output = [&](const std::string& name, Value value) {
    if (model.FindInput(name).ok())
      builder.Fail(Invalid("the model has an input \"", name, "\", which names a result"));
    builder.Output(name, value);
  };
  const Values solutions = problem.Split(results.x);
  for (size_t i = 0; i < solutions.size(); ++i) output(options.wrt[i] + "_solution", solutions[i]);
  output("cost", results.cost);
  output("covariance", results.covariance);
  output("iterations", results.iterations);
  output("status", results.status);
  COFACTOR_ASSIGN_OR_RETURN(Graph solver, std::move(builder).Build());
  solver.name = graph.name;
  return Rebuild(solver);
}

}  // namespace
}  // namespace solvers

absl::StatusOr<Graph> LeastSquaresGraph(absl::StatusOr<Graph> graph,
                                        const LeastSquaresOptions& options) {
  COFACTOR_ASSIGN_OR_RETURN(const Graph model, std::move(graph));
  return solvers::SolverOf(model, options);
}

}  // namespace cofactor
