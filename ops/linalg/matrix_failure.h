#pragma once

#include "cofactor/runtime/kernel/failure.h"
#include "cofactor/runtime/tensor/shape.h"

namespace cofactor {

// "matrix [2,1] is singular: U(3,3) is zero (1 of 40 matrices failed)"
inline absl::Status MatrixFailure(const FailureRecord& failure, const Shape& batch,
                                  std::string_view problem, std::string_view verb = "failed") {
  if (batch.empty()) return absl::FailedPreconditionError(absl::StrCat("the matrix ", problem));
  return absl::FailedPreconditionError(
      absl::StrCat("matrix ", ToString(Unravel(failure.item(), batch)), " ", problem, " (",
                   failure.count, " of ", Product(batch), " matrices ", verb, ")"));
}

}  // namespace cofactor
