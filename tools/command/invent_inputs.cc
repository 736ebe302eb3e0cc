#include <random>

#include "absl/strings/numbers.h"
#include "tensors.h"

namespace cofactor::command {
namespace {

using Sizes = std::map<std::string, std::optional<int64_t>>;

absl::StatusOr<Sizes> NamedSizes(const Graph& graph, const std::vector<std::string>& dims,
                                 const NamedTensors& given) {
  Sizes sizes;
  for (const GraphInput& input : graph.inputs) {
    const Dims declared = graph[input.value].type.dims.value_or(Dims());
    const auto tensor = given.find(graph[input.value].name);
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (declared[axis].name.empty()) continue;
      std::optional<int64_t>& size = sizes[declared[axis].name];
      if (tensor != given.end() && axis < tensor->second.shape().size())
        size = tensor->second.shape()[axis];
    }
  }
  COFACTOR_ASSIGN_OR_RETURN(const auto chosen, ParseDims(dims));
  for (const auto& [name, size] : chosen) {
    const std::string dim = absl::StrCat(name, "=", size);
    const auto named = sizes.find(name);
    if (named == sizes.end())
      return Invalid("--dim ", dim, ": no input has a dimension of that name");
    if (named->second.value_or(size) != size)
      return Invalid("--dim ", dim, ": it has the size ", *named->second, " already");
    named->second = size;
  }
  return sizes;
}

// Real parts are positive, so that logarithms and roots exist, and square matrices are Hermitian
// with a dominant diagonal, so that factorisations do. Integers are 1, which suits indices and
// pivots.
template <class T>
absl::StatusOr<Tensor> InventAs(DType dtype, const Shape& shape, std::mt19937_64& random) {
  constexpr bool kComplex = !std::is_floating_point_v<T>;
  COFACTOR_ASSIGN_OR_RETURN(const Tensor tensor, Tensor::Allocate(DTypeOf<T>(), shape));
  const std::span<T> values = tensor.values<T>();
  std::uniform_real_distribution<double> uniform(0.25, 1);
  for (T& value : values) {
    value = kInexactTypes.Has(dtype) ? uniform(random) : 1;
    if constexpr (kComplex) value.imag(uniform(random) - 0.625);
  }
  const bool square = shape.size() >= 2 && shape.back() == shape[shape.size() - 2];
  for (int64_t first = 0; square && kInexactTypes.Has(dtype) && first < tensor.size();
       first += shape.back() * shape.back()) {
    const int64_t n = shape.back();
    for (int64_t i = 0; i < n; ++i) {
      values[first + i * n + i] = std::real(values[first + i * n + i]) + 1;
      for (int64_t j = 0; j < i; ++j) {
        [[maybe_unused]] T& below = values[first + i * n + j] = values[first + j * n + i] /=
            static_cast<double>(n);
        if constexpr (kComplex) below = std::conj(below);
      }
    }
  }
  return tensor.As(dtype);
}

absl::StatusOr<Tensor> Invent(DType dtype, const Shape& shape, std::mt19937_64& random) {
  return (kComplexTypes.Has(dtype) ? InventAs<std::complex<double>>
                                   : InventAs<double>)(dtype, shape, random);
}

}  // namespace

absl::StatusOr<std::map<std::string, int64_t>> ParseDims(const std::vector<std::string>& dims) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& dim : dims) {
    const size_t equals = dim.rfind('=');
    int64_t size = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(dim.substr(equals + 1), &size) || size < 0)
      return Invalid("--dim ", dim, ": expected NAME=SIZE");
    if (const int64_t first = sizes.try_emplace(dim.substr(0, equals), size).first->second;
        first != size)
      return Invalid("--dim ", dim, ": it has the size ", first, " already");
  }
  return sizes;
}

absl::Status InventInputs(const Graph& graph, const std::vector<std::string>& dims,
                          int64_t default_size, NamedTensors& inputs) {
  COFACTOR_ASSIGN_OR_RETURN(Sizes sizes, NamedSizes(graph, dims, inputs));
  std::mt19937_64 random(0);
  for (const GraphInput& input : graph.inputs) {
    const ValueInfo& value = graph[input.value];
    if (inputs.contains(value.name) || input.default_value.defined()) continue;
    if (!value.type.dims)
      return Invalid("input \"", value.name,
                     "\" has no declared shape, so it must be given with -i");
    Shape shape;
    for (const Dim& dim : *value.type.dims)
      shape.push_back(dim.size.value_or(sizes[dim.name].value_or(default_size)));
    COFACTOR_ASSIGN_OR_RETURN(inputs[value.name], Annotate(Invent(value.type.dtype, shape, random),
                                                           "input \"" + value.name + "\""));
  }
  return absl::OkStatus();
}

}  // namespace cofactor::command
