// Arithmetic on the batch axes of a shape.
#pragma once

#include <algorithm>

#include "cofactor/runtime/tensor/shape.h"

namespace cofactor {

// All but the last `item_rank` dimensions of a Shape or Dims.
template <class Sizes>
Sizes BatchOf(const Sizes& sizes, size_t item_rank = 2) {
  return Sizes(sizes.begin(), sizes.end() - std::min(item_rank, sizes.size()));
}

// With leading sizes of 1, as broadcasting has them.
inline Shape WithRank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// Where an array of `shape` has the element that it broadcasts to `offset` in one of `wide`.
inline int64_t BroadcastOffset(int64_t offset, const Shape& wide, const Shape& shape) {
  int64_t found = 0;
  int64_t stride = 1;
  for (size_t axis = wide.size(); axis-- > 0; offset /= wide[axis], stride *= shape[axis])
    found += offset % wide[axis] % shape[axis] * stride;
  return found;
}

inline Dims operator+(Dims batch, const Dims& item) {
  batch.insert(batch.end(), item.begin(), item.end());
  return batch;
}

}  // namespace cofactor
