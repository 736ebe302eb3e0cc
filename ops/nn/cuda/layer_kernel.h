#pragma once

#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor::cuda {

// What the kernel of a DirectConv does beside the convolution.
struct LayerForm {
  Shape zeros_before;     // of each spatial axis, if X is yet to be padded; see Margins::CanHave
  bool has_bias = false;  // as a third input
  bool has_relu = false;
};

absl::StatusOr<Kernel> LayerKernel(const Node& convolution, DType dtype, const Shape& x,
                                   const Shape& w, const LayerForm& form);

}  // namespace cofactor::cuda
