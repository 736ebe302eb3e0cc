// LAPACK's getrf by a team of whole warps, on a column-major matrix of any shape in memory.
#pragma once

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/cuda/largest.cuh"
#include "cofactor/ops/linalg/cuda/team.cuh"

namespace cofactor::cuda {

// One warp finds the pivot of column k, swaps it into place, and divides what is below.
template <class T>
__device__ void FinishColumn(T* column, int m, int k, int* pivots) {
  scalar::RealOf<T> own = 0;
  int row = k;
  for (int i = k + Team::thread(); i < m; i += kWarpSize) {
    if (scalar::SumOfParts(column[i]) > own) row = i;
    own = max(own, scalar::SumOfParts(column[i]));
  }
  row = LeastOfLanes<kWarpSize>(own == GreatestOfLanes<kWarpSize>(own) ? row : INT32_MAX);
  const T pivot = column[row];
  __syncwarp();
  if (Team::thread() == 0) {
    pivots[k] = row + 1;
    column[row] = column[k];
    column[k] = pivot;
  }
  __syncwarp();
  for (int i = k + 1 + Team::thread(); !scalar::IsZero(pivot) && i < m; i += kWarpSize)
    column[i] = column[i] / pivot;
}

template <class T>
__device__ void FactorInBlock(T* a, int stride, int m, int n, int* pivots) {
  const int warp = Team::thread() / kWarpSize;
  const int lane = Team::thread() % kWarpSize;
  for (int k = 0; k < min(m, n); ++k) {
    T* const column = a + k * stride;
    if (warp == 0) FinishColumn(column, m, k, pivots);
    Team::Sync();
    // Each warp swaps and updates columns of its own.
    const int row = pivots[k] - 1;
    for (int j = warp; j < n; j += Team::size() / kWarpSize) {
      if (j == k) continue;
      T* const other = a + j * stride;
      const T in_pivot_row = other[row];
      const T displaced = other[k];
      __syncwarp();
      if (lane == 0) {
        other[row] = displaced;
        other[k] = in_pivot_row;
      }
      __syncwarp();
      for (int i = k + 1 + lane; j > k && i < m; i += kWarpSize)
        other[i] = scalar::NegMulAdd(column[i], in_pivot_row, other[i]);
    }
    Team::Sync();
  }
}

}  // namespace cofactor::cuda
