// Operators that read or write at given indices. An index counts from the end if it is negative,
// and fails the run if it is out of range.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// NumPy's take.
inline Value Gather(Value x, Value indices, int64_t axis = 0) {
  return Apply("Gather", {x, indices}, {{"axis", axis}});
}

// NumPy's take_along_axis, without broadcasting.
inline Value GatherElements(Value x, Value indices, int64_t axis) {
  return Apply("GatherElements", {x, indices}, {{"axis", axis}});
}

// x, with the updates put where GatherElements would read them. The `reduction` with what is there
// is "none", "add", "mul", "max" or "min", and is applied in order.
inline Value ScatterElements(Value x, Value indices, Value updates, int64_t axis,
                             std::string reduction = "none") {
  return Apply("ScatterElements", {x, indices, updates},
               {{"axis", axis}, {"reduction", std::move(reduction)}});
}

// x, with updates[i...] added to x[indices[i..., 0], indices[i..., 1], ...] in order.
inline Value ScatterAdd(Value x, Value indices, Value updates) {
  return Apply("ScatterND", {x, indices, updates}, {{"reduction", "add"}});
}

// The transpose of Gather: zeros that have `size` along `axis`, plus the slices of g at `indices`.
// `size` is a vector of one element.
Value AddAlongAxis(Value g, int axis, Value indices, Value size);

// The positions of the true elements of a vector, in order.
Value TruePositions(Value mask);

// What lies beyond the ends of a b c d.
enum class Border {
  kEdge,       // a a | a b c d | d d
  kWrap,       // c d | a b c d | a b
  kReflect,    // c b | a b c d | c b
  kSymmetric,  // b a | a b c d | d c
};

// Takes int64 positions, which may lie anywhere, into [0, size).
Value FoldPositions(Value positions, Value size, Border border);

}  // namespace cofactor
