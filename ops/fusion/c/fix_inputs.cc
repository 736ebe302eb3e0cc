#include "cofactor/ops/fusion/c/fix_inputs.h"

#include <set>

#include "cofactor/runtime/graph/rewrite.h"
#include "cofactor/runtime/session/input_check.h"

namespace cofactor::c {
namespace {

using NamedSizes = std::map<std::string, int64_t>;

// One without a name is called after its input and its axis.
std::string NameOfDim(const ValueInfo& input, size_t axis) {
  const std::string& name = input.type.dims.value()[axis].name;
  return name.empty() ? absl::StrCat(input.name, ".", axis) : name;
}

// Those of the options, and those that the constants have.
absl::StatusOr<NamedSizes> SizesOf(const Graph& model, const COptions& options) {
  std::set<std::string> names;
  for (const GraphInput& input : model.inputs) {
    for (size_t axis = 0; const Dim& dim : model[input.value].type.dims.value_or(Dims())) {
      if (!dim.size) names.insert(NameOfDim(model[input.value], axis));
      ++axis;
    }
  }
  for (const auto& [name, size] : options.dims) {
    if (!names.contains(name)) return Invalid("no input has a dimension \"", name, "\"");
    if (size < 0) return Invalid("the dimension \"", name, "\" cannot have the size ", size);
  }
  NamedSizes sizes = options.dims;
  for (const auto& [name, tensor] : options.constants) {
    COFACTOR_ASSIGN_OR_RETURN(const int position, model.FindInput(name));
    const TensorType& type = model[model.inputs[position].value].type;
    const std::string found = absl::StrCat("input \"", name, "\" is ", ToString(tensor.type()));
    if (!HasType(tensor, type)) return Invalid(found, ", but the model needs ", ToString(type));
    for (size_t axis = 0; const Dim& dim : type.dims.value_or(Dims())) {
      const int64_t size = tensor.shape()[axis++];
      if (!dim.name.empty() && sizes.try_emplace(dim.name, size).first->second != size)
        return Invalid(found, ", but ", dim.name, " = ", sizes[dim.name]);
    }
  }
  return sizes;
}

absl::StatusOr<Shape> FixedShape(const ValueInfo& input, const Tensor& default_value,
                                 const NamedSizes& sizes) {
  const std::string found = absl::StrCat("input \"", input.name, "\" is ", ToString(input.type));
  if (!input.type.dims) return Invalid(found, ", but C needs all sizes: declare them in the model");
  Shape shape;
  for (const Dim& dim : *input.type.dims) {
    const std::string name = NameOfDim(input, shape.size());
    if (dim.size || sizes.contains(name)) {
      shape.push_back(dim.size ? *dim.size : sizes.at(name));
    } else if (default_value.defined()) {
      shape.push_back(default_value.shape()[shape.size()]);
    } else {
      return Invalid(found, ", but C needs all sizes: give --dim ", name, "=N");
    }
  }
  COFACTOR_RETURN_IF_ERROR(Annotate(CheckShape(shape), found));
  return shape;
}

}  // namespace

absl::StatusOr<Graph> WithInputsFixed(const Graph& model, const COptions& options) {
  COFACTOR_ASSIGN_OR_RETURN(const NamedSizes sizes, SizesOf(model, options));
  GraphBuilder builder;
  std::vector<Value> inputs;
  for (const auto& [id, default_value] : model.inputs) {
    const ValueInfo& input = model[id];
    const bool is_state = std::ranges::count(model.outputs, input.name, &GraphOutput::updates) > 0;
    const auto given = options.constants.find(input.name);
    if (given != options.constants.end() || (default_value.defined() && !is_state)) {
      const Tensor& value = given != options.constants.end() ? given->second : default_value;
      inputs.push_back(builder.Constant(value.To({}), input.name));
      continue;
    }
    COFACTOR_ASSIGN_OR_RETURN(const Shape shape, FixedShape(input, default_value, sizes));
    inputs.push_back(builder.Input(input.name, {input.type.dtype, ToDims(shape)}));
  }
  const std::vector<Value> outputs = Inline(builder, model, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) builder.Output(model.outputs[i].name, outputs[i]);
  return std::move(builder).Build();
}

}  // namespace cofactor::c
