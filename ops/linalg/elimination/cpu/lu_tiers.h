// The CPU's tiers for an LuProblem, and where one ends and the next begins.
#pragma once

#include "cofactor/ops/lanes/batch_range.h"
#include "cofactor/ops/linalg/elimination/lu_layout.h"

namespace cofactor::cpu {

// Tiny: one matrix in each SIMD lane, if m, n and k are at most this.
template <class T>
inline constexpr int kMaxTinyOrder = std::is_floating_point_v<T> ? (sizeof(T) == 4 ? 48 : 40) : 31;
// Small: one matrix at a time with its columns as vectors, if m and n are at most this.
inline constexpr int kMaxSmallOrder = 256;

using LuRange = BatchRange<LuProblem>;

// Each returns code for the best SIMD target of this machine.
template <class T>
LuRange TinyLu(const LuProblem& problem);
template <class T>
LuRange SmallLu(LuTask task);
// For use inside blas::ForEachItem.
template <class T>
LuRange LargeLu(LuTask task);

// The vectors of the tiny tier: A, B, three columns, and room to gather an operand.
template <class T>
Index TinyWorkspaceBytes(const LuProblem& p) {
  return (2 * (p.m * p.n + p.n * p.k + 2) + 3 * p.n) * Index{kGroupOfLanes<T> * sizeof(T)};
}

// For the small and large tiers. Columns and rows are whole vectors, and an odd number of them, so
// that a walk across them does not stay in one set of the cache.
template <class T>
LuLayout PaddedLayout(const LuProblem& p) {
  constexpr Index kLanes = kMaxVectorBytes / sizeof(T);
  const auto padded = [](Index size) {
    const Index vectors = (size + kLanes - 1) / kLanes;
    return (vectors > 4 ? vectors | 1 : vectors) * kLanes;
  };
  return {p, sizeof(T), padded(p.m), padded(p.k)};
}

}  // namespace cofactor::cpu
