// The part of the kernels of Qr, Eigh, Svd and Eig that both devices share: from a node to a
// DecompositionProblem.
#pragma once

#include "cofactor/ops/linalg/decomposition/problem.h"
#include "cofactor/ops/linalg/solver.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

using DecompositionSolver = Solver<DecompositionProblem>;

absl::StatusOr<DecompositionShape> DecompositionShapeOf(const KernelRequest& request);

void RegisterDecompositionKernels(Registry& registry, DeviceKind device, DType dtype,
                                  Dispatch<DecompositionProblem> dispatch);

}  // namespace cofactor
