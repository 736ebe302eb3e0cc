#include "absl/container/flat_hash_set.h"
#include "cofactor/autograd/gradient.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"

namespace cofactor {
namespace {

absl::StatusOr<std::vector<GraphOutput>> ChosenOutputs(const Graph& graph,
                                                       const std::vector<std::string>& names) {
  std::vector<GraphOutput> chosen;
  for (const GraphOutput& output : graph.outputs) {
    if (names.empty() && output.updates.empty() && IsDifferentiable(graph[output.value].type.dtype))
      chosen.push_back(output);
  }
  for (const std::string& name : names) {
    const auto output = std::ranges::find(graph.outputs, name, &GraphOutput::name);
    if (output == graph.outputs.end()) return Invalid("the model has no output \"", name, "\"");
    chosen.push_back(*output);
  }
  if (chosen.empty()) return Invalid("the model has no floating-point output to differentiate");
  return chosen;
}

// The input for the cotangent of an output. Where the output's shape is not fixed by the inputs', a
// Reshape keeps a cotangent of the wrong size from being broadcast.
Value CotangentInput(Value output, std::string name) {
  const TensorType type = output.info().type;
  const Value input = output.builder().Input(std::move(name), type);
  return type.dims && SameDims(*type.dims, *type.dims) ? input : Reshape(input, ShapeOf(output));
}

}  // namespace

std::vector<std::string> DifferentiableInputs(const Graph& graph) {
  std::vector<std::string> names;
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& value = graph[input.value];
    if (IsDifferentiable(value.type.dtype) && !input.default_value.defined())
      names.push_back(value.name);
  }
  return names;
}

absl::StatusOr<Graph> GradientGraph(absl::StatusOr<Graph> graph, const GradientOptions& options) {
  COFACTOR_RETURN_IF_ERROR(graph.status());
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<GraphOutput> of, ChosenOutputs(*graph, options.of));
  const std::vector<std::string> wrt_names =
      options.wrt.empty() ? DifferentiableInputs(*graph) : options.wrt;
  if (wrt_names.empty())
    return Invalid("the model has no floating-point input: name a weight to differentiate by");

  absl::flat_hash_set<std::string> taken;
  for (const GraphInput& input : graph->inputs) taken.insert((*graph)[input.value].name);
  for (const GraphOutput& output : graph->outputs) taken.insert(output.name);
  GraphBuilder builder(*std::move(graph));
  const auto new_name = [&](const std::string& name) {
    if (!taken.insert(name + options.suffix).second) {
      builder.Fail(Invalid("the name \"", name, options.suffix,
                           "\" would be used twice: choose another suffix"));
    }
    return name + options.suffix;
  };

  std::vector<Value> wrt;
  for (const std::string& name : wrt_names) {
    COFACTOR_ASSIGN_OR_RETURN(const ValueId id, builder.graph().Find(name));
    wrt.push_back(builder[id]);
  }
  std::vector<Value> outputs;
  std::vector<Value> cotangents;
  for (const GraphOutput& output : of) {
    outputs.push_back(builder[output.value]);
    cotangents.push_back(CotangentInput(outputs.back(), new_name(output.name)));
  }
  const std::vector<Value> gradients = Vjp(outputs, cotangents, wrt);
  for (size_t i = 0; i < wrt.size(); ++i) {
    // An input that is also an output has given its name to the cotangent.
    const bool is_output = std::ranges::count(of, wrt_names[i], &GraphOutput::name) > 0;
    builder.Output(new_name(is_output ? wrt_names[i] + "_input" : wrt_names[i]), gradients[i]);
  }
  COFACTOR_RETURN_IF_ERROR(builder.status());
  return Rebuild(builder.graph());
}

}  // namespace cofactor
