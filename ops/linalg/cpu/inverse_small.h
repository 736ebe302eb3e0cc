#pragma once

#include "cofactor/ops/linalg/cpu/batch_range.h"
#include "cofactor/ops/linalg/lu_problem.h"

namespace cofactor::cpu {

// From this order on, one real Inverse at a time is faster than one in each lane.
inline constexpr int kMinSmallInverse = 29;
// The steps that are applied to the rest of the matrix at once.
inline constexpr int kInversePanel = 8;

// Code for the best SIMD target of this machine.
template <class T>
BatchRange<LuProblem> SmallInverse();

// The padded matrix, two strips, a panel, and a few numbers for each row.
template <class T>
Index SmallInverseWorkspaceBytes(Index n) {
  return (n + kGroupOfLanes<T>)*(n + 2 * kGroupOfLanes<T> + 2 * kInversePanel + 4) *
         Index{sizeof(T)};
}

}  // namespace cofactor::cpu
