#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/linalg/elimination/lu_problem.h"

namespace cofactor::cuda {

inline constexpr int kMaxTiledOrder = 256;

// Below an order of 9, most of a warp would be idle.
inline bool SuitsTiledTriangularSolve(const LuProblem& p) {
  return p.task == LuTask::kTriangularSolve && p.IsDense(LuProblem::kA) && p.n > 8 &&
         p.n <= kMaxTiledOrder && p.k > 0 && p.k <= 4;
}

template <class T>
void LaunchTiledTriangularSolve(const LuProblem& problem, cudaStream_t stream);

}  // namespace cofactor::cuda
