// The shape rule and the item rule that the elementwise operators share.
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

// A lowering that takes a scalar for a constant whose elements are all the same, such as zeros
// beside a batch. Broadcast as a tensor, it would keep a fused region from splitting an item.
std::vector<Value> ScalarsForUniformConstants(const Replacement& r);

// The item rule of every operator of this family.
std::optional<ItemWork> ElementwiseWork(const NodeView& view);

// Whether functions.h has an operator of this name from so many real numbers to another.
bool IsRealFunction(std::string_view op, size_t operands);

}  // namespace cofactor
