// The GPU's tiers for an LuProblem, and where one ends and the next begins.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "cofactor/ops/linalg/elimination/lu_layout.h"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cuda {

// Tiny: a thread for each square matrix. Complex ones take more registers and far longer to
// compile.
template <class T>
constexpr int MaxThreadOrder(LuTask task) {
  const bool common =
      task == LuTask::kInverse || task == LuTask::kSolve || task == LuTask::kCholesky;
  if (DTypeOf<T>() == kFloat32) return 10;
  return std::is_floating_point_v<T> || (common && DTypeOf<T>() == kComplex64) ? 8 : 4;
}
inline constexpr int kMaxThreadRhsElements = 64;
template <class T>
void LaunchThreadLu(const LuProblem& problem, cudaStream_t stream);

// Small, for square matrices and few right-hand sides: part of a warp for each matrix.
template <class T>
constexpr int MaxWarpOrder(LuTask task) {
  if (std::is_floating_point_v<T>) return 32;
  // Beyond 16 these leave too few warps at work, or run out of registers.
  const LuTask other = DTypeOf<T>() == kComplex64 ? LuTask::kFactor : LuTask::kTriangularSolve;
  return task == LuTask::kInverse || task == other ? 16 : 32;
}
inline constexpr int kMaxWarpColumns = 32;
template <class T>
void LaunchWarpCholesky(const LuProblem& problem, cudaStream_t stream);
// The matrix is padded to hold the right-hand sides.
template <class T>
void LaunchWarpTriangularSolve(const LuProblem& problem, cudaStream_t stream);
// For every other task but Cofactor and the adjoint LuSolve.
template <class T>
void LaunchWarpLu(const LuProblem& problem, cudaStream_t stream);

// Small, for the rest: a group of threads for each matrix, which lies in their shared memory.
inline constexpr int kMaxGroupOrder = 128;

template <class T>
LuLayout GroupLayout(const LuProblem& p) {
  return {p, sizeof(T), p.m | 1, p.k};  // odd, so that a row does not lie in one bank
}
template <class T>
void LaunchGroupLu(const LuProblem& problem, int max_shared_bytes, cudaStream_t stream);
// For Inverse, it lies in their registers.
template <class T>
inline constexpr int kMaxTileOrder = sizeof(T) <= 8 ? 128 : 64;
inline constexpr int kMaxTileBytes = 15 << 10;
template <class T>
void LaunchTileInverse(const LuProblem& problem, int max_shared_bytes, cudaStream_t stream);

// The batched routines give each matrix little of the GPU, so they need many.
inline bool SuitsBatchedRoutines(const LuProblem& p) {
  return p.m == p.n && p.count() * 128 >= p.n;
}

// Large: the libraries, on a chunk of the batch at a time.
struct LuChunk {
  // Device memory, all with room for `count` items.
  char* items;  // as `layout` has them
  void** matrices;
  void** rhs;
  int* packed_pivots;  // one item after another, as the libraries write them

  LuLayout layout;
  Index first;
  int count;
};

struct LibraryCalls {
  std::function<void()>
      factor;  // into packed_pivots, which for Cholesky gets one `info` for each item
  std::function<void(bool upper, bool transposed, bool unit_diagonal)> substitute;
};

template <class T>
void LaunchLibraryLu(const LuProblem& problem, const LuChunk& chunk, const LibraryCalls& calls,
                     cudaStream_t stream);

}  // namespace cofactor::cuda
