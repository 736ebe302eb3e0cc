// The part of the elimination kernels that both devices share: from a node to an LuProblem.
#pragma once

#include "cofactor/ops/linalg/lu_problem.h"
#include "cofactor/ops/linalg/solver.h"
#include "cofactor/runtime/registry.h"

namespace cofactor {

using LuSolver = Solver<LuProblem>;
using LuDispatch = Dispatch<LuProblem>;

void RegisterLuKernels(Registry& registry, DeviceKind device, DType dtype, LuDispatch dispatch);

}  // namespace cofactor
