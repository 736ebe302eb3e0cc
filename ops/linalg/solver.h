// What a device supplies for a kind of problem. The rest of a kernel is shared between devices.
#pragma once

#include "cofactor/runtime/kernel/kernel.h"

namespace cofactor {

// How a device solves problems of one shape.
template <class Problem>
struct Solver {
  std::function<absl::Status(const Problem&, const KernelArgs&)> run;
  size_t workspace_bytes = 0;
  size_t host_workspace_bytes = 0;
};

// Chooses the tier for a problem with at least one matrix, whose pointers are not yet set.
template <class Problem>
using Dispatch = absl::StatusOr<Solver<Problem>> (*)(const Problem&, const KernelRequest&);

}  // namespace cofactor
