#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor {

// Fills its memory with the next bytes of a source that has them.
using ReadBytes = absl::FunctionRef<absl::Status(char* memory, size_t count)>;

// A tensor from a source of `size` little-endian, row-major bytes, which must be what it needs.
inline absl::StatusOr<Tensor> ReadTensor(DType dtype, const Shape& shape, size_t size,
                                         ReadBytes read) {
  COFACTOR_RETURN_IF_ERROR(CheckShape(shape));
  if (const size_t needed = Product(shape) * SizeOf(dtype); size != needed) {
    return Invalid(NameOf(dtype), ToString(shape), " needs ", needed,
                   " bytes of data, but there are ", size,
                   size < needed ? ": the file may be cut off" : "");
  }
  COFACTOR_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, shape));
  char* const bytes = static_cast<char*>(tensor.data());
  COFACTOR_RETURN_IF_ERROR(read(bytes, size));
  if (dtype == kBool) std::replace_if(bytes, bytes + size, std::identity(), 1);
  return tensor;
}

inline absl::StatusOr<Tensor> TensorFromBytes(DType dtype, const Shape& shape,
                                              std::string_view bytes) {
  return ReadTensor(dtype, shape, bytes.size(), [&](char* memory, size_t count) {
    bytes.copy(memory, count);
    return absl::OkStatus();
  });
}

// Of a tensor on the CPU.
inline std::string_view BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

}  // namespace cofactor
