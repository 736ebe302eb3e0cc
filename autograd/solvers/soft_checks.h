#pragma once

#include "cofactor/runtime/graph/graph.h"

namespace cofactor::solvers {

// The graph in which a singular matrix gives NaN. So does a condition that fails, or an index that
// is read out of range, if it follows from floating-point inputs. Checks of shapes stay errors.
absl::StatusOr<Graph> WithNanForFailedChecks(Graph graph);

}  // namespace cofactor::solvers
