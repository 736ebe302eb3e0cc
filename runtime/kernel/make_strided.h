#pragma once

#include <array>

#include "cofactor/runtime/kernel/strided.h"
#include "cofactor/runtime/tensor/shape.h"

namespace cofactor {

// The strides with which a dense array of `shape` is read as one of rank `rank` that it broadcasts
// to.
inline Shape BroadcastStrides(const Shape& shape, size_t rank) {
  Shape strides = StridesOf(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

// Drops dimensions of size 1, and merges neighbours that every operand crosses evenly.
template <int kOperands>
absl::StatusOr<Strided<kOperands>> MakeStrided(const Shape& sizes,
                                               const std::array<Shape, kOperands>& strides) {
  Strided<kOperands> walk;
  walk.count = Product(sizes);
  if (walk.count <= 1) return walk;
  walk.rank = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    bool merges = walk.rank > 0;
    for (int i = 0; i < kOperands; ++i) {
      merges = merges && walk.inner_stride(i) == strides[i][axis] * sizes[axis];
    }
    if (!merges) {
      if (walk.rank == walk.kMaxRank) {
        return Unsupported("the shape ", ToString(sizes), " needs more than ", walk.kMaxRank,
                           " nested loops");
      }
      walk.sizes[walk.rank++] = 1;
    }
    walk.sizes[walk.rank - 1] *= sizes[axis];
    for (int i = 0; i < kOperands; ++i) walk.strides[i][walk.rank - 1] = strides[i][axis];
  }
  return walk;
}

// A walk over `result` through dense operands that broadcast to it.
template <int kOperands>
absl::StatusOr<Strided<kOperands>> MakeBroadcast(const Shape& result,
                                                 std::array<Shape, kOperands> operands) {
  for (Shape& shape : operands) shape = BroadcastStrides(shape, result.size());
  return MakeStrided<kOperands>(result, operands);
}

}  // namespace cofactor
