// The part of Eigh's kernels that both devices share: from a node to an EighProblem.
#pragma once

#include "cofactor/ops/linalg/eigh_problem.h"
#include "cofactor/runtime/kernel.h"

namespace cofactor {

// How a device solves problems of one shape.
struct EighSolver {
  std::function<absl::Status(const EighProblem&, const KernelArgs&)> run;
  size_t workspace_bytes = 0;
  size_t host_workspace_bytes = 0;
};

// Chooses the tier for a problem with at least one matrix, whose pointers are not yet set.
using EighDispatch = absl::StatusOr<EighSolver> (*)(const EighProblem&, const KernelRequest&);

absl::StatusOr<Kernel> EighKernel(EighDispatch dispatch, const KernelRequest& request);

}  // namespace cofactor
