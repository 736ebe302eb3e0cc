#include <iostream>

#include "absl/strings/match.h"
#include "cofactor/cofactor.h"
#include "cofactor/frontends/files.h"
#include "tensors.h"

namespace cofactor::command {
namespace {

// The input that `spec` is for, and the rest of it. A name may itself hold "=", so the longest
// wins.
absl::StatusOr<std::pair<const ValueInfo*, std::string>> SplitSpec(const Graph& graph,
                                                                   const std::string& spec) {
  const ValueInfo* named = nullptr;
  std::vector<const ValueInfo*> required;
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& value = graph[input.value];
    if (spec.starts_with(value.name + "=") &&
        (named == nullptr || value.name.size() > named->name.size()))
      named = &value;
    if (!input.default_value.defined() || graph.inputs.size() == 1) required.push_back(&value);
  }
  if (named != nullptr) return std::pair(named, spec.substr(named->name.size() + 1));
  if (std::error_code ignored;
      absl::StrContains(spec, '=') && !std::filesystem::exists(spec, ignored)) {
    return graph.FindInput(spec.substr(0, spec.find('='))).status();
  }
  if (HasExtension(spec, ".npz")) return std::pair(named, spec);
  if (required.size() != 1)
    return Invalid("the model has ", required.size(), " inputs, so \"", spec,
                   "\" needs NAME= before it");
  return std::pair(required[0], spec);
}

absl::StatusOr<Tensor> ReadValue(const std::string& source, const ValueInfo& input) {
  if (HasExtension(source, ".npy")) return LoadNpy(source);
  if (HasExtension(source, ".pb")) return LoadTensorProto(source);
  if (HasExtension(source, ".npz")) {
    COFACTOR_ASSIGN_OR_RETURN(const NamedTensors members, LoadNpz(source));
    if (members.size() == 1) return members.begin()->second;
    if (!members.contains(input.name)) return Invalid(source, " has no member of that name");
    return members.at(input.name);
  }
  auto literal = ParseLiteral(source, input.type.dtype);
  if (literal.ok() || absl::StrContains(source, '[')) return literal;
  return Invalid("\"", source, "\" is neither a value of ", NameOf(input.type.dtype),
                 " nor a .npy, .npz or .pb file");
}

absl::Status Bind(const ValueInfo& input, Tensor tensor, NamedTensors& inputs) {
  const DType wanted = input.type.dtype;
  // NumPy's default types, which nobody chose.
  const TypeSet convertible =
      kIntegerTypes | kFloat64 | (kComplexTypes.Has(wanted) ? kComplex128 : kNoType);
  if (tensor.dtype() != wanted && kInexactTypes.Has(wanted) && convertible.Has(tensor.dtype())) {
    std::cerr << "cofactor: note: input \"" << input.name << "\" is converted from "
              << NameOf(tensor.dtype()) << " to " << NameOf(wanted) << '\n';
    COFACTOR_ASSIGN_OR_RETURN(tensor, tensor.As(wanted));
  }
  if (!inputs.emplace(input.name, std::move(tensor)).second)
    return Invalid("input \"", input.name, "\" is given twice");
  return absl::OkStatus();
}

absl::Status BindArchive(const Graph& graph, const std::string& path, NamedTensors& inputs) {
  COFACTOR_ASSIGN_OR_RETURN(const NamedTensors members, LoadNpz(path));
  for (const auto& [name, tensor] : members) {
    COFACTOR_ASSIGN_OR_RETURN(const int position, Annotate(graph.FindInput(name), path));
    COFACTOR_RETURN_IF_ERROR(Bind(graph[graph.inputs[position].value], tensor, inputs));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NamedTensors> ReadInputs(const Graph& graph, const std::vector<std::string>& specs) {
  NamedTensors inputs;
  for (const std::string& spec : specs) {
    COFACTOR_ASSIGN_OR_RETURN(const auto split, SplitSpec(graph, spec));
    const auto& [input, source] = split;
    if (input == nullptr) {
      COFACTOR_RETURN_IF_ERROR(BindArchive(graph, source, inputs));
      continue;
    }
    COFACTOR_ASSIGN_OR_RETURN(const Tensor tensor,
                              Annotate(ReadValue(source, *input), "input \"" + input->name + "\""));
    COFACTOR_RETURN_IF_ERROR(Bind(*input, tensor, inputs));
  }
  return inputs;
}

}  // namespace cofactor::command
