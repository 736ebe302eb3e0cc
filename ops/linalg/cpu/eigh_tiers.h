// The CPU's tiers for Eigh: Jacobi with one matrix in each SIMD lane, and then LAPACK.
#pragma once

#include "cofactor/ops/linalg/eigh_kernel.h"

namespace cofactor::cpu {

inline constexpr int kMaxJacobiOrder = 48;

// Works on the items [begin, end), with a workspace that is the caller's alone.
using EighRange = void (*)(const EighProblem&, Index begin, Index end, std::byte* workspace);

// Code for the best SIMD target of this machine. Its workspace is 3·n² of the widest vectors.
template <class T>
EighRange TinyEigh(int n);

template <class T>
absl::StatusOr<EighSolver> ChooseEighTier(const EighProblem& problem, const KernelRequest& request);

}  // namespace cofactor::cpu
