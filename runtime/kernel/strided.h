// Maps positions in a result to offsets in operands that are broadcast, transposed or sliced.
#pragma once

#include "cofactor/runtime/kernel/portable.h"

namespace cofactor {

// A walk over some dimensions in row-major order, which moves through kOperands arrays at once.
// Plain data, so that it can be the argument of a GPU kernel.
template <int kOperands>
struct Strided {
  static constexpr int kMaxRank = 12;

  struct Offsets {
    COFACTOR_PORTABLE Index operator[](int operand) const { return at[operand]; }
    Index at[kOperands];
  };

  // Where each operand is after `position` steps.
  COFACTOR_PORTABLE Offsets operator()(Index position) const {
    Offsets offsets{};
    for (int axis = rank - 1; axis >= 0; --axis) {
      Index digit = position;
      if (axis > 0) {
        position /= sizes[axis];
        digit -= position * sizes[axis];
      }
      for (int i = 0; i < kOperands; ++i) offsets.at[i] += digit * strides[i][axis];
    }
    return offsets;
  }

  COFACTOR_PORTABLE Index inner_size() const { return sizes[rank - 1]; }
  COFACTOR_PORTABLE Index inner_stride(int operand) const { return strides[operand][rank - 1]; }

  Index count = 1;  // the product of the sizes
  int rank = 1;     // at least 1
  Index sizes[kMaxRank] = {1};
  Index strides[kOperands][kMaxRank] = {};
};

}  // namespace cofactor
