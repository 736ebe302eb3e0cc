// Tensors as text, in NumPy's nested brackets.
#pragma once

#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor::command {

// Reads "[[1., 4.], [2, -3e0]]" as `dtype`. An error says at which character it arose.
absl::StatusOr<Tensor> ParseLiteral(std::string_view text, DType dtype);

// With the fewest digits that give each number back. Of a large tensor, only the edges are shown.
absl::StatusOr<std::string> FormatTensor(const Tensor& tensor);

}  // namespace cofactor::command
