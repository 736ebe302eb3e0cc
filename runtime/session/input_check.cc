#include "cofactor/runtime/session/input_check.h"

namespace cofactor {
namespace {

struct NamedSize {
  std::string_view dim;
  int64_t size;
  std::string_view input;
};

}  // namespace

bool HasType(const Tensor& tensor, const TensorType& type) {
  const auto allows = [](const Dim& dim, int64_t size) { return dim.size.value_or(size) == size; };
  return tensor.dtype() == type.dtype &&
         (!type.dims || std::ranges::equal(*type.dims, tensor.shape(), allows));
}

absl::Status CheckInputs(const Graph& graph, std::span<const Tensor> tensors) {
  absl::InlinedVector<NamedSize, 32> seen;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ValueInfo& input = graph[graph.inputs[i].value];
    const Tensor& tensor = tensors[i];
    const auto refuse = [&](const auto&... why) {
      return Invalid("input \"", input.name, "\" ", why...);
    };
    if (!tensor.defined()) return refuse("is missing: the model needs ", ToString(input.type));
    if (!HasType(tensor, input.type)) {
      return refuse("is ", ToString(tensor.type()), ", but the model needs ", ToString(input.type));
    }
    if (const absl::Status valid = CheckShape(tensor.shape()); !valid.ok()) {
      return refuse("is unusable: ", valid.message());
    }
    if (tensor.data() == nullptr && tensor.size() > 0)
      return refuse("has a null pointer for its data");
    for (size_t axis = 0; input.type.dims && axis < input.type.dims->size(); ++axis) {
      const NamedSize here{(*input.type.dims)[axis].name, tensor.shape()[axis], input.name};
      if (here.dim.empty()) continue;
      const auto* earlier = std::ranges::find(seen, here.dim, &NamedSize::dim);
      if (earlier == seen.end()) {
        seen.push_back(here);
      } else if (earlier->size != here.size) {
        return refuse("is ", ToString(tensor.type()), " with ", here.dim, " = ", here.size,
                      ", but ", here.dim, " = ", earlier->size, " in input \"", earlier->input,
                      "\"");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace cofactor
