#pragma once

#include <string_view>

#include "cofactor/runtime/tensor.h"

namespace cofactor {

// A tensor from exactly as many little-endian, row-major bytes as it needs.
inline absl::StatusOr<Tensor> TensorFromBytes(DType dtype, const Shape& shape,
                                              std::string_view bytes) {
  COFACTOR_RETURN_IF_ERROR(CheckShape(shape));
  if (const size_t needed = Product(shape) * SizeOf(dtype); bytes.size() != needed) {
    return Invalid(NameOf(dtype), ToString(shape), " needs ", needed,
                   " bytes of data, but there are ", bytes.size(),
                   bytes.size() < needed ? ": the file may be cut off" : "");
  }
  COFACTOR_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, shape));
  if (dtype == kBool) {
    std::ranges::transform(bytes, tensor.values<bool>().begin(),
                           [](char byte) { return byte != 0; });
  } else {
    std::ranges::copy(bytes, static_cast<char*>(tensor.data()));
  }
  return tensor;
}

// Of a tensor on the CPU.
inline std::string_view BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

}  // namespace cofactor
