#pragma once

#include "absl/functional/function_ref.h"
#include "cofactor/runtime/status.h"

namespace cofactor {

// A function's value, and the size of the rounding error in it.
struct Sample {
  double value;
  double noise;
};

struct Slope {
  double value;
  double noise;        // from rounding, at the step that was used
  double uncertainty;  // how far it is from the estimate at the step before
};

// The derivative of f at 0, by central differences with Richardson's extrapolation. Steps shrink
// from 10⁻³·scale until the estimates settle, or until rounding takes over. NaN if f never gives
// numbers.
absl::StatusOr<Slope> Differentiate(absl::FunctionRef<absl::StatusOr<Sample>(double)> f,
                                    double scale);

}  // namespace cofactor
