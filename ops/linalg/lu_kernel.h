// The part of the elimination kernels that both devices share: from a node to an LuProblem.
#pragma once

#include "cofactor/ops/linalg/lu_problem.h"
#include "cofactor/runtime/registry.h"

namespace cofactor {

// How a device solves problems of one shape.
struct LuSolver {
  std::function<absl::Status(const LuProblem&, const KernelArgs&)> run;
  size_t workspace_bytes = 0;
};

// Chooses the tier for a problem with at least one matrix, whose pointers are not yet set.
using LuDispatch = absl::StatusOr<LuSolver> (*)(const LuProblem&, const KernelRequest&);

void RegisterLuKernels(Registry& registry, DeviceKind device, DType dtype, LuDispatch dispatch);

}  // namespace cofactor
