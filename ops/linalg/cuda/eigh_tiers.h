#pragma once

#include "cofactor/ops/linalg/eigh_kernel.h"

namespace cofactor::cuda {

template <class T>
absl::StatusOr<EighSolver> ChooseEighTier(const EighProblem& problem, const KernelRequest& request);

}  // namespace cofactor::cuda
