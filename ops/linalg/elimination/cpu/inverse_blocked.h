#pragma once

#include "cofactor/ops/lanes/batch_range.h"
#include "cofactor/ops/linalg/elimination/lu_problem.h"

namespace cofactor::cpu {

// The columns that are eliminated step by step, and the most that are applied to the rest at once.
inline constexpr int kInverseLeaf = 8;
inline constexpr int kInversePanel = 64;

// Works on the items [begin, end), each with that many threads.
using InverseRange = void (*)(const LuProblem&, Index begin, Index end, std::byte* workspace,
                              int threads);

// Code for the best SIMD target of this machine.
template <class T>
InverseRange BlockedInverse();

// The padded matrix, two strips, the rows of a panel's pivots, and a few numbers for each row.
template <class T>
Index BlockedInverseWorkspaceBytes(Index n) {
  return (n + kGroupOfLanes<T>)*(n + 2 * kGroupOfLanes<T> + kInverseLeaf + kInversePanel + 4) *
         Index{sizeof(T)};
}

}  // namespace cofactor::cpu
