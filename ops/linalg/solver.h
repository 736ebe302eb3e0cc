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

// "matrix [2,1] is singular: U(3,3) is zero (1 of 40 matrices failed)"
inline absl::Status MatrixFailure(const FailureRecord& failure, const Shape& batch,
                                  std::string_view problem, std::string_view verb = "failed") {
  if (batch.empty()) return absl::FailedPreconditionError(absl::StrCat("the matrix ", problem));
  return absl::FailedPreconditionError(
      absl::StrCat("matrix ", ToString(Unravel(failure.item(), batch)), " ", problem, " (",
                   failure.count, " of ", Product(batch), " matrices ", verb, ")"));
}

}  // namespace cofactor
