#pragma once

#include "cofactor/ops/fusion/c/generate.h"

namespace cofactor::c {

// The model with the inputs that are parameters in C, each of a known shape. The others have become
// constants: those of the options, and those that have a default and are no state.
absl::StatusOr<Graph> WithInputsFixed(const Graph& model, const COptions& options);

}  // namespace cofactor::c
