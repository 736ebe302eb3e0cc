#include "cofactor/autograd/training/objective.h"

#include "cofactor/autograd/gradient.h"
#include "cofactor/ops/control/tidy.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/random/random.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/graph/rewrite.h"
#include "cofactor/runtime/session/input_check.h"

namespace cofactor::training {
namespace {

Value Pack(const Values& weights) {
  Values parts;
  for (const Value weight : weights) {
    const Value real = kComplexTypes.Has(weight.dtype()) ? ViewAsReal(weight) : weight;
    parts.push_back(Reshape(Cast(real, kFloat64), Shape{-1}));
  }
  return Concat(parts, 0);
}

Values Unpack(Value x, const Tensors& like) {
  Values weights;
  int64_t begin = 0;
  for (const Tensor& weight : like) {
    const bool is_complex = kComplexTypes.Has(weight.dtype());
    Shape shape = weight.shape();
    if (is_complex) shape.push_back(2);
    const Value part = Reshape(Slice(x, 0, begin, begin + Product(shape)), shape);
    weights.push_back(Cast(is_complex ? ViewAsComplex(part) : part, weight.dtype()));
    begin += Product(shape);
  }
  return weights;
}

absl::Status KeepOnlyOutput(Graph& graph, const std::string& loss) {
  std::erase_if(graph.outputs, [&](const GraphOutput& output) { return output.name != loss; });
  if (graph.outputs.empty()) return Invalid("the model has no output \"", loss, "\"");
  graph.outputs[0].updates.clear();
  const TensorType& type = graph[graph.outputs[0].value].type;
  if (kFloatTypes.Has(type.dtype)) return absl::OkStatus();
  return Invalid("the loss \"", loss, "\" is ", ToString(type), ", but must be of real floats");
}

// Makes a weight an input with a default, unless it is an input. Returns its position.
absl::StatusOr<int> MakeInput(Graph& graph, const std::string& name) {
  COFACTOR_ASSIGN_OR_RETURN(const ValueId id, graph.Find(name));
  ValueInfo& value = graph.values[id];
  if (value.producer >= 0)
    return Invalid("\"", name, "\" is computed by the model, so it is no weight to train");
  if (!IsDifferentiable(value.type.dtype))
    return Invalid("\"", name, "\" is ", ToString(value.type), ", which has no gradient");
  if (value.constant.defined()) graph.inputs.push_back({id, std::exchange(value.constant, {})});
  return graph.FindInput(name);
}

// A tensor on the device for each input of the graph.
absl::StatusOr<Tensors> Upload(const Graph& graph, const NamedTensors& given, Device device) {
  Tensors tensors;
  for (const GraphInput& input : graph.inputs) tensors.push_back(input.default_value);
  for (const auto& [name, tensor] : given) {
    COFACTOR_ASSIGN_OR_RETURN(const int position, graph.FindInput(name));
    tensors[position] = tensor;
  }
  COFACTOR_RETURN_IF_ERROR(CheckInputs(graph, tensors));
  for (Tensor& tensor : tensors) {
    COFACTOR_ASSIGN_OR_RETURN(tensor, tensor.To(device));
  }
  return tensors;
}

}  // namespace

absl::StatusOr<Objective> Objective::Create(Graph graph, const NamedTensors& inputs,
                                            const FitOptions& options) {
  COFACTOR_RETURN_IF_ERROR(KeepOnlyOutput(graph, options.loss));
  COFACTOR_ASSIGN_OR_RETURN(graph, WithRepeatableControlFlow(std::move(graph)));
  COFACTOR_ASSIGN_OR_RETURN(graph, WithTidyLoops(std::move(graph), TidyFor::kGradient));
  std::vector<int> trained;
  for (const std::string& name : options.wrt) {
    COFACTOR_ASSIGN_OR_RETURN(const int position, MakeInput(graph, name));
    if (std::ranges::count(trained, position) > 0) return Invalid("\"", name, "\" is named twice");
    trained.push_back(position);
  }
  COFACTOR_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.session.device));
  COFACTOR_ASSIGN_OR_RETURN(Tensors data, Upload(graph, inputs, device));
  Tensors weights;
  weights.reserve(trained.size());
  for (const int position : trained) weights.push_back(data[position]);

  const auto packed = [](const Values& parts) { return Values{Pack(parts)}; };
  COFACTOR_ASSIGN_OR_RETURN(const Session pack, Compile(weights, packed, options.session));
  COFACTOR_ASSIGN_OR_RETURN(const Tensors start, Call(pack, weights));
  const auto unpacked = [&](const Values& x) { return Unpack(x[0], weights); };
  COFACTOR_ASSIGN_OR_RETURN(Session unpack, Compile(start, unpacked, options.session));

  const auto loss_and_gradient = [&](Values arguments) -> Values {
    const Value x = arguments.back();
    arguments.pop_back();
    const Values current = Unpack(x, weights);
    for (size_t i = 0; i < trained.size(); ++i) arguments[trained[i]] = current[i];
    const Value terms = Inline(x.builder(), graph, arguments)[0];
    // By the weights and not by x, where each would add a vector as long as all of them.
    const Value gradient = Pack(Grad(terms, current));
    const Values scalars = {Sum(Cast(terms, kFloat64)), Sum(gradient - gradient)};
    return {gradient, Concat({Reshape(scalars[0], Shape{1}), Reshape(scalars[1], Shape{1})}, 0)};
  };
  Tensors examples = data;
  examples.push_back(start[0]);
  COFACTOR_ASSIGN_OR_RETURN(Session evaluate,
                            Compile(examples, loss_and_gradient, options.session));
  return Objective(std::move(evaluate), std::move(unpack), std::move(data), start[0]);
}

absl::Status Objective::Evaluate(Point& point) const {
  Tensors arguments = data_;
  arguments.push_back(point.x);
  Tensors results = {point.gradient, {}};
  COFACTOR_RETURN_IF_ERROR(evaluate_.Run(arguments, results));
  COFACTOR_ASSIGN_OR_RETURN(const Tensor scalars, results[1].To({}));
  point.gradient = results[0];
  point.loss = scalars.values<double>()[0];
  point.gradient_is_finite = scalars.values<double>()[1] == 0;  // g − g is 0, or else NaN
  return absl::OkStatus();
}

}  // namespace cofactor::training
