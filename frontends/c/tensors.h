// Tensors as C and DLPack have them.
#pragma once

#include "cofactor/frontends/c/c_api.h"
#include "cofactor/runtime/tensor/tensor.h"

namespace cofactor::c_api {

// Undefined if it has no type.
absl::StatusOr<Tensor> TensorOf(const cofactor_tensor& view);

// Its deleter lets go of the tensor.
DLManagedTensorVersioned* ToDlpack(Tensor tensor);

}  // namespace cofactor::c_api
