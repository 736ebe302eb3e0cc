// An engine for lu_steps-inl.h: a block of kWarpSize × warps threads for one matrix.
#pragma once

#include "cofactor/ops/linalg/cuda/largest.cuh"
#include "cofactor/ops/linalg/lu_steps-inl.h"

namespace cofactor::cuda {

using scalar::LuItem;
using scalar::LuStep;

template <LuTask kTask, class T>
struct BlockEngine {
  using R = scalar::RealOf<T>;

  static __device__ int thread() { return threadIdx.y * kWarpSize + threadIdx.x; }
  static __device__ int threads() { return blockDim.y * kWarpSize; }

  template <class Body>
  static __device__ void ForEachIn(int m, int n, Body body) {
    for (int e = thread(); e < m * n; e += threads()) body(e / n, e % n);
  }

  __device__ void Measure() const {
    if (thread() == 0) item.state().largest = 0;
    __syncthreads();
    R largest = 0;
    ForEachIn(p.m, p.n, [&](int i, int j) { largest = max(largest, item.Magnitude(i, j)); });
    RaiseToWarpMax(&item.state().largest, largest);
    __syncthreads();
  }

  template <LuStep kStep>
  __device__ void ForEach(int m, int n) const {
    ForEachIn(m, n, [&](int i, int j) { item.template Do<kStep>(i, j); });
    __syncthreads();
  }

  __device__ void Factor() const {
    T* const a = item.matrix().data;
    const auto stride = static_cast<int>(item.matrix().column_stride);
    for (int k = 0; k < p.steps(); ++k) {
      T* const column = a + k * stride;
      if (threadIdx.y == 0) FinishColumn(column, k);
      __syncthreads();
      // Each warp swaps and updates columns of its own.
      const int row = item.pivots()[k] - 1;
      for (int j = threadIdx.y; j < p.n; j += blockDim.y) {
        if (j == k) continue;
        T* const other = a + j * stride;
        const T in_pivot_row = other[row];
        const T displaced = other[k];
        __syncwarp();
        if (threadIdx.x == 0) {
          other[row] = displaced;
          other[k] = in_pivot_row;
        }
        __syncwarp();
        for (int i = k + 1 + threadIdx.x; j > k && i < p.m; i += kWarpSize)
          other[i] = scalar::NegMulAdd(column[i], in_pivot_row, other[i]);
      }
      __syncthreads();
    }
  }

  // The first warp finds the pivot of column k, swaps it into place, and divides what is below.
  __device__ void FinishColumn(T* column, int k) const {
    R largest = -1;
    int row = k;
    for (int i = k + threadIdx.x; i < p.m; i += kWarpSize) {
      if (scalar::SumOfParts(column[i]) > largest) row = i;
      largest = max(largest, scalar::SumOfParts(column[i]));
    }
    for (int hop = 1; hop < kWarpSize; hop *= 2) {
      const R rival = __shfl_xor_sync(kWholeWarp, largest, hop);
      const int rival_row = __shfl_xor_sync(kWholeWarp, row, hop);
      if (rival > largest || (rival == largest && rival_row < row)) row = rival_row;
      largest = max(largest, rival);
    }
    const T pivot = column[row];
    __syncwarp();
    if (threadIdx.x == 0) {
      item.pivots()[k] = row + 1;
      column[row] = column[k];
      column[k] = pivot;
    }
    __syncwarp();
    for (int i = k + 1 + threadIdx.x; !scalar::IsZero(pivot) && i < p.m; i += kWarpSize)
      column[i] = column[i] / pivot;
  }

  __device__ void Cholesky() const {
    const scalar::View<T> a = item.matrix();
    for (int k = 0; k < p.n; ++k) {
      const R pivot = scalar::Re(a(k, k));
      __syncthreads();
      if (!(pivot > 0)) return;
      const R root = sqrt(pivot);
      for (int i = k + thread(); i < p.n; i += threads()) a(i, k) = a(i, k) / root;
      __syncthreads();
      for (int j = k + 1 + threadIdx.y; j < p.n; j += blockDim.y) {
        for (int i = j + threadIdx.x; i < p.n; i += kWarpSize)
          a(i, j) = scalar::NegMulAdd(a(i, k), scalar::Conj(a(j, k)), a(i, j));
      }
      __syncthreads();
    }
  }

  __device__ void Substitute(scalar::Triangle triangle) const {
    const scalar::View<T> t = triangle.transposed ? item.matrix().Transposed() : item.matrix();
    const scalar::View<T> x = item.rhs();
    const bool backwards = triangle.upper != triangle.transposed;
    // Threads form whole rows of `width`, and keep their columns throughout.
    const int width = min(p.k, threads());
    const int height = threads() / width;
    const int left = thread() % width;
    const int top = thread() / width;
    for (int step = 0; step < p.n; ++step) {
      const int j = backwards ? p.n - 1 - step : step;
      if (!triangle.unit_diagonal) {
        for (int c = thread(); c < p.k; c += threads()) x(j, c) = x(j, c) / t(j, j);
        __syncthreads();
      }
      const int begin = backwards ? 0 : j + 1;
      const int end = backwards ? j : p.n;
      for (int c = left; top < height && c < p.k; c += width) {
        const T solved = x(j, c);
        for (int i = begin + top; i < end; i += height)
          x(i, c) = scalar::NegMulAdd(t(i, j), solved, x(i, c));
      }
      __syncthreads();
    }
  }

  const LuProblem& p;
  LuItem<kTask, T> item;
};

}  // namespace cofactor::cuda
