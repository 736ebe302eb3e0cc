#include "cofactor/ops/control/loop_parts.h"
#include "cofactor/ops/control/tidy.h"
#include "cofactor/ops/register.h"

namespace cofactor {
namespace {

using TypeList = std::vector<TensorType>;

const TensorType& ResultType(const Graph& subgraph, size_t i) {
  return subgraph[subgraph.outputs[i].value].type;
}

absl::Status CheckScalarType(const Graph& graph, ValueId id, std::string_view what, DType dtype) {
  if (id == kNoValue) return absl::OkStatus();
  const TensorType& type = graph[id].type;
  if (type.dtype == dtype && Product(type.shape().value_or(Shape())) == 1) return absl::OkStatus();
  return Invalid(what, " is ", ToString(type), ", but must be one ", NameOf(dtype));
}

absl::StatusOr<TypeList> InferIf(const Graph& graph, const Node& node) {
  const Graph& yes = *node.Get<Subgraph>("then_branch");
  const Graph& no = *node.Get<Subgraph>("else_branch");
  if (node.NumOwnInputs() != 1 || yes.inputs.size() != yes.num_captures ||
      no.inputs.size() != no.num_captures)
    return Invalid("it takes one input, and its branches none");
  COFACTOR_RETURN_IF_ERROR(CheckScalarType(graph, node.inputs[0], "the condition", kBool));
  if (yes.outputs.size() != no.outputs.size())
    return Invalid("its branches have ", yes.outputs.size(), " and ", no.outputs.size(),
                   " outputs");
  TypeList types;
  for (size_t i = 0; i < yes.outputs.size(); ++i) {
    if (ResultType(yes, i).dtype != ResultType(no, i).dtype) {
      return Invalid("output ", i, " is ", NameOf(ResultType(yes, i).dtype), " in one branch, and ",
                     NameOf(ResultType(no, i).dtype), " in the other");
    }
    types.push_back(EitherOf(ResultType(yes, i), ResultType(no, i)));
  }
  return types;
}

// The number of iterations.
absl::StatusOr<Dim> InferLength(const Graph& graph, const Node& node, const LoopParts& parts) {
  Dim length;
  for (size_t i = parts.carried; i < parts.carried + parts.sequences; ++i) {
    const std::optional<Dims>& dims = graph[node.inputs[i]].type.dims;
    if (!dims) continue;
    if (dims->empty()) return Invalid("a scalar cannot be scanned");
    if (length.Contradicts(dims->front()))
      return Invalid("its sequences have the lengths ", *length.size, " and ", *dims->front().size);
    length = Merge(length, dims->front());
  }
  if (parts.is_scan) return length;
  const ValueId count = node.inputs[0];
  COFACTOR_RETURN_IF_ERROR(CheckScalarType(graph, count, "the trip count", kInt64));
  COFACTOR_RETURN_IF_ERROR(CheckScalarType(graph, node.inputs[1], "the condition", kBool));
  COFACTOR_RETURN_IF_ERROR(
      CheckScalarType(parts.body, parts.body.outputs[0].value, "the body's condition", kBool));
  if (count == kNoValue || node.inputs[1] != kNoValue || !NeverBreaks(parts.body) ||
      !graph[count].elements)
    return length;
  length = graph[count].elements->front();
  return length.size < 0 && length.size ? Dim(0) : length;
}

absl::StatusOr<TypeList> InferLoopOrScan(const Graph& graph, const Node& node) {
  const LoopParts parts(node);
  const Graph& body = parts.body;
  if (parts.is_scan && (parts.sequences == 0 || parts.sequences > node.NumOwnInputs()))
    return Invalid("num_scan_inputs is ", node.Int("num_scan_inputs"), ", but must be from 1 to ",
                   node.NumOwnInputs());
  if (node.NumOwnInputs() < parts.first_input || body.inputs.size() != node.inputs.size())
    return Invalid("its inputs are not those of its body");
  if (body.outputs.size() < parts.first_result + parts.carried)
    return Invalid("its body has ", body.outputs.size(), " outputs, but needs ",
                   parts.first_result + parts.carried);
  COFACTOR_ASSIGN_OR_RETURN(const Dim length, InferLength(graph, node, parts));
  TypeList types;
  for (size_t i = 0; i < parts.carried; ++i) {
    const TensorType& type =
        types.emplace_back(body[body.inputs[parts.first_input + i].value].type);
    if (const DType next = ResultType(body, parts.first_result + i).dtype; next != type.dtype)
      return Invalid("carried value ", i, " changes from ", NameOf(type.dtype), " to ",
                     NameOf(next));
  }
  for (size_t i = parts.first_result + parts.carried; i < body.outputs.size(); ++i) {
    TensorType& type = types.emplace_back(ResultType(body, i));
    if (type.dims) type.dims->insert(type.dims->begin(), length);
  }
  return types;
}

}  // namespace

void DefineControlOps(Registry& registry) {
  static constexpr ControlFlow kBranch = {InferIf, RunIf, SpecialiseIf};
  static constexpr ControlFlow kLoop = {InferLoopOrScan, RunLoopOrScan, SpecialiseLoopOrScan};
  const InputDef values = {.name = "values", .types = kAllTypes, .variadic = true};
  Define(registry, {.name = "If",
                    .types = kAllTypes,
                    .inputs = {{"cond", kBool}, values},
                    .attributes = {{"then_branch", Subgraph()}, {"else_branch", Subgraph()}},
                    .required_attributes = {"then_branch", "else_branch"},
                    .control = &kBranch});
  Define(registry, {.name = "Loop",
                    .types = kAllTypes,
                    .inputs = {{"M", kInt64, true}, {"cond", kBool, true}, values},
                    .attributes = {{"body", Subgraph()}},
                    .required_attributes = {"body"},
                    .control = &kLoop});
  Define(registry, {.name = "Scan",
                    .types = kAllTypes,
                    .inputs = {values},
                    .attributes = {{"body", Subgraph()}, {"num_scan_inputs", 0}},
                    .required_attributes = {"body", "num_scan_inputs"},
                    .control = &kLoop});
  registry.AddPass([](Graph graph, const SessionOptions&) {
    return WithTidyLoops(std::move(graph), TidyFor::kRunning);
  });
}

}  // namespace cofactor
