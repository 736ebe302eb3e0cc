// Tensors, to and from DLPack.
#pragma once

#include "cofactor/runtime/tensor/tensor.h"
#include "module.h"

namespace cofactor::python {

// Whether kernels can read it where it is. A GPU reads a complex number in one piece, and a model
// may view pairs of reals as such.
inline bool IsAligned(const Tensor& x) {
  const size_t alignment = SizeOf(RealTypeOf(x.dtype())) * (x.device().is_cpu() ? 1 : 2);
  return reinterpret_cast<uintptr_t>(x.data()) % alignment == 0;
}

// A DLPack capsule of a tensor on the CPU.
nb::object ToCapsule(Tensor tensor);

}  // namespace cofactor::python
