#pragma once

#include <bit>
#include <cstdint>
#include <cstdlib>

#include "cofactor/runtime/kernel/strided.h"

namespace cofactor::cuda {

// A Strided that works in 32 bits where those are enough, and divides by multiplying. A GPU would
// else spend far longer on an element's offsets than on fetching it.
template <int kOperands>
class QuickWalk {
  using Walk = Strided<kOperands>;

 public:
  QuickWalk(const Walk& walk) : walk_(walk), is_short_(walk.count > 0 && walk.count <= INT32_MAX) {
    for (const auto& strides : walk.strides) {
      Index reach = 0;
      for (int axis = 0; axis < walk.rank; ++axis)
        reach += (walk.sizes[axis] - 1) * std::abs(strides[axis]);
      is_short_ = is_short_ && reach <= INT32_MAX;
    }
    for (int axis = 0; is_short_ && axis < walk.rank; ++axis) {
      const auto size = static_cast<uint64_t>(walk.sizes[axis]);
      shifts_[axis] = std::bit_width(size - 1);
      multipliers_[axis] = (((uint64_t{1} << shifts_[axis]) - size) << 32) / size + 1;
    }
  }

  __device__ Walk::Offsets operator()(Index position) const {
    if (!is_short_) return walk_(position);
    auto rest = static_cast<unsigned>(position);
    unsigned offsets[kOperands] = {};
    const auto advance = [&](int axis, unsigned digit) {
      for (int i = 0; i < kOperands; ++i)
        offsets[i] += digit * static_cast<unsigned>(walk_.strides[i][axis]);
    };
#pragma unroll 1
    for (int axis = walk_.rank - 1; axis > 0; --axis) {
      const unsigned quotient = (__umulhi(rest, multipliers_[axis]) + rest) >> shifts_[axis];
      advance(axis, rest - quotient * static_cast<unsigned>(walk_.sizes[axis]));
      rest = quotient;
    }
    advance(0, rest);
    typename Walk::Offsets wide;
    for (int i = 0; i < kOperands; ++i) wide.at[i] = static_cast<int>(offsets[i]);
    return wide;
  }

 private:
  Walk walk_;
  bool is_short_;
  // Granlund and Montgomery's: ⌊x / size⌋ = ⌊x·(2³² + multiplier) / 2^(32 + shift)⌋.
  unsigned multipliers_[Walk::kMaxRank] = {};
  int shifts_[Walk::kMaxRank] = {};
};

}  // namespace cofactor::cuda
