#pragma once

#include "cofactor/ops/linalg/elimination/cpu/lu_tiers.h"

namespace cofactor::cpu {

// Wider vectors would leave too little of a group of matrices in the cache.
template <class T>
inline constexpr int kInverseGroup = 32 / sizeof(T);

// Smaller real matrices are faster wholly in lanes, and larger or fewer ones one at a time.
template <class T>
int MinInverseInPanels(size_t vector_bytes) {
  return (sizeof(T) == 4 ? 15 : 12) * (vector_bytes > 32 ? 2 : 1);
}
inline constexpr int kMaxInverseInPanels = 64;

// A real Inverse of many matrices of middle order, with the best SIMD target of this machine.
template <class T>
LuRange InverseInPanels();

// The padded matrices of a group, one of their panels again, and three vectors for each row.
template <class T>
Index InverseInPanelsWorkspaceBytes(Index n) {
  constexpr Index kGroup = kInverseGroup<T>;
  return (n + kGroup) * (n + 2 * kGroup + 3) * kGroup * Index{sizeof(T)};
}

}  // namespace cofactor::cpu
