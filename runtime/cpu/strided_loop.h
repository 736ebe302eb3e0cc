#pragma once

#include <algorithm>

#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/kernel/strided.h"

namespace cofactor {

// Calls run(position, offsets, length) for each stretch of [begin, end) along the last dimension.
template <int kOperands, class Run>
void ForEachRun(const Strided<kOperands>& walk, Index begin, Index end, Run run) {
  if (begin >= end) return;
  const int last = walk.rank - 1;
  Index digits[Strided<kOperands>::kMaxRank];
  for (Index rest = begin, axis = last; axis >= 0; rest /= walk.sizes[axis--]) {
    digits[axis] = rest % walk.sizes[axis];
  }
  auto offsets = walk(begin);
  const auto move = [&](int axis, Index steps) {
    digits[axis] += steps;
    for (int i = 0; i < kOperands; ++i) offsets.at[i] += steps * walk.strides[i][axis];
  };
  while (true) {
    const Index length = std::min(end - begin, walk.sizes[last] - digits[last]);
    run(begin, offsets, length);
    begin += length;
    if (begin == end) return;
    move(last, -digits[last]);
    int axis = last - 1;
    for (; digits[axis] + 1 == walk.sizes[axis]; --axis) move(axis, -digits[axis]);
    move(axis, 1);
  }
}

// The same over the whole walk, on several threads.
template <int kOperands, class Run>
void ParallelForEachRun(int threads, const Strided<kOperands>& walk, Run run) {
  ParallelFor(threads, walk.count, 1,
              [&](Index begin, Index end, int) { ForEachRun(walk, begin, end, run); });
}

}  // namespace cofactor
