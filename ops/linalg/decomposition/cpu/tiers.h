// The CPU's tiers for a DecompositionProblem, and where one ends and the next begins.
#pragma once

#include "cofactor/ops/lanes/batch_range.h"
#include "cofactor/ops/linalg/decomposition/problem.h"

namespace cofactor::cpu {

using DecompositionRange = BatchRange<DecompositionProblem>;

// Tiny: one matrix in each SIMD lane, as long as its vectors stay in the second-level cache.
template <class T>
bool SuitsLanes(const DecompositionProblem& p) {
  constexpr Index kMaxWorkBytes = 512 << 10;
  return p.shape.task != Decomposition::kEig && p.shape.steps() > 0 &&
         FillsLanes(p.shape.columns(), p.count) &&
         p.shape.WorkElements() * Index{kGroupOfLanes<T> * sizeof(T)} <= kMaxWorkBytes;
}

// Code for the best SIMD target of this machine.
template <class T>
DecompositionRange TinyDecomposition(const DecompositionShape& shape);

// The work, the matrix, its results, and room to gather the largest of them.
template <class T>
Index TinyWorkspaceBytes(const DecompositionShape& s) {
  const Index operands = Index{s.m} * s.n + s.LeftElements() + s.steps() + s.RightElements();
  return (s.WorkElements() + 2 * operands) * Index{kGroupOfLanes<T> * sizeof(T)};
}

// Small and large, for use inside blas::ForEachItem.
template <class T>
DecompositionRange LargeDecomposition(Decomposition task);
template <class T>
Index LargeWorkspaceBytes(const DecompositionShape& shape);

}  // namespace cofactor::cpu
