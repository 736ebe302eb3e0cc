// Tensors, to and from DLPack.
#pragma once

#include "cofactor/runtime/tensor/tensor.h"
#include "module.h"

namespace cofactor::python {

// A view of a NumPy array of a type that DLPack has, or a copy if it is not dense.
Tensor FromNumpy(nb::handle array);
// A view of a tensor on the CPU that is not bfloat16.
nb::object ToNumpy(Tensor tensor);

}  // namespace cofactor::python
