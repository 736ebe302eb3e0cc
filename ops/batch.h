// Splits the shape of a stack of matrices into its batch and the rest.
#pragma once

#include <algorithm>

#include "cofactor/runtime/tensor/shape.h"

namespace cofactor {

// All but the last `item_rank` dimensions of a Shape or Dims.
template <class Sizes>
Sizes BatchOf(const Sizes& sizes, size_t item_rank = 2) {
  return Sizes(sizes.begin(), sizes.end() - std::min(item_rank, sizes.size()));
}

inline Dims operator+(Dims batch, const Dims& item) {
  batch.insert(batch.end(), item.begin(), item.end());
  return batch;
}

}  // namespace cofactor
