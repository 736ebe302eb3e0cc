// Operators that read or write at given indices. An index counts from the end if it is negative,
// and fails the run if it is out of range.
#pragma once

#include "cofactor/runtime/builder.h"

namespace cofactor {

// NumPy's take.
inline Value Gather(Value x, Value indices, int64_t axis = 0) {
  return Apply("Gather", {x, indices}, {{"axis", axis}});
}

// x, with updates[i...] added to x[indices[i..., 0], indices[i..., 1], ...] in order.
inline Value ScatterAdd(Value x, Value indices, Value updates) {
  return Apply("ScatterND", {x, indices, updates}, {{"reduction", "add"}});
}

}  // namespace cofactor
