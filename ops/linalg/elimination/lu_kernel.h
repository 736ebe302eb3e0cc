// The part of the elimination kernels that both devices share: from a node to an LuProblem.
#pragma once

#include "cofactor/ops/linalg/elimination/lu_problem.h"
#include "cofactor/ops/linalg/solver.h"
#include "cofactor/runtime/graph/registry.h"

namespace cofactor {

using LuSolver = Solver<LuProblem>;
using LuDispatch = Dispatch<LuProblem>;

// None for an operator of another kind.
std::optional<LuTask> LuTaskOf(std::string_view op);
LuOptions LuOptionsOf(const Node& node, LuTask task);
// Without its memory.
absl::StatusOr<LuProblem> LuProblemOf(const KernelRequest& request, LuTask task);

void RegisterLuKernels(Registry& registry, DeviceKind device, DType dtype, LuDispatch dispatch);

}  // namespace cofactor
