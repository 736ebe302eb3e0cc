// Substitution by a group, in shared memory.
#pragma once

#include "cofactor/ops/linalg/elimination/cuda/group.cuh"
#include "cofactor/ops/linalg/elimination/cuda/lane_rows.cuh"

namespace cofactor::cuda {

// Forward substitution in a diagonal block of `rows` rows, with a row in each lane. Returns this
// lane's unknown. `rest` is its right-hand side, element(j) its row, and divide(x) is x over its
// diagonal element.
template <int kLanes, class T>
__device__ __forceinline__ T SolveDiagonalBlock(int rows, T rest, auto element, auto divide) {
#pragma unroll 4
  for (int j = 0; j < rows - 1; ++j) {
    const T less = scalar::NegMulAdd(element(j), FromLane<kLanes>(divide(rest), j), rest);
    rest = LaneOfThread<kLanes>() > j ? less : rest;
  }
  return divide(rest);
}

// A lower triangle and its right-hand sides. Read backwards, an upper triangle is a lower one.
template <class T>
struct LowerSystem {
  __device__ const T& t(int i, int j) const { return matrix[i * down + j * across]; }
  __device__ T& x(int i, int c) const { return rhs[i * rhs_down + c]; }

  // A thread for each column, with a few rows at a time in its registers.
  __device__ void SolveByColumns() const {
    constexpr int kRows = 32 / sizeof(T);
    for (int c = ThreadGroup::thread(); c < k; c += ThreadGroup::size()) {
      for (int top = 0; top < n; top += kRows) {
        const auto row = [&](int r) { return min(top + r, n - 1); };
        T rest[kRows];
#pragma unroll
        for (int r = 0; r < kRows; ++r) rest[r] = x(row(r), c);
#pragma unroll 2
        for (int j = 0; j < top; ++j) {
          const T solved = x(j, c);
#pragma unroll
          for (int r = 0; r < kRows; ++r)
            rest[r] = scalar::NegMulAdd(t(row(r), j), solved, rest[r]);
        }
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          if (top + r >= n) break;
#pragma unroll
          for (int j = 0; j < r; ++j)
            rest[r] = scalar::NegMulAdd(t(top + r, top + j), rest[j], rest[r]);
          x(top + r, c) = rest[r] = Unknown(rest[r], top + r);
        }
      }
    }
  }

  // kLanes threads for each column, with a row to a lane at a time.
  template <int kLanes>
  __device__ void SolveByLanes() const {
    for (int c = ThreadGroup::thread() / kLanes; c < k; c += ThreadGroup::size() / kLanes) {
      for (int top = 0; top < n; top += kLanes) {
        const int own = top + ThreadGroup::thread() % kLanes;
        const int i = min(own, n - 1);
        T rest = x(i, c);
#pragma unroll 8
        for (int j = 0; j < top; ++j) rest = scalar::NegMulAdd(t(i, j), x(j, c), rest);
        const scalar::Divisor<T> divisor(t(i, i));
        const T unknown = SolveDiagonalBlock<kLanes>(
            min(kLanes, n - top), rest, [&](int j) { return t(i, top + j); },
            [&](T sum) { return unit_diagonal ? sum : divisor.Divide(sum); });
        __syncwarp();
        if (own < n) x(i, c) = unknown;
        __syncwarp();
      }
    }
  }

  __device__ T Unknown(T rest, int i) const {
    return unit_diagonal ? rest : scalar::Divisor<T>(t(i, i)).Divide(rest);
  }

  const T* matrix;
  T* rhs;
  int down, across, rhs_down, n, k;
  bool unit_diagonal;
};

}  // namespace cofactor::cuda
