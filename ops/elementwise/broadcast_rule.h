#pragma once

#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {

// The shape rule of an operator whose inputs all broadcast to its output.
inline absl::Status BroadcastRule(ShapeContext& context) {
  Dims dims;
  for (size_t i = 0; i < context.num_inputs(); ++i) {
    COFACTOR_ASSIGN_OR_RETURN(dims, Broadcast(dims, context.dims(i)));
  }
  return context.SetDims(dims);
}

}  // namespace cofactor
