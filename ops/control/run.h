// How the host runs branches and loops.
#pragma once

#include "cofactor/runtime/graph/control_flow.h"

namespace cofactor {

absl::StatusOr<std::vector<Tensor>> RunIf(const ControlRun& run);
absl::StatusOr<std::vector<Tensor>> RunLoopOrScan(const ControlRun& run);

// Whether the body of a Loop gives a condition that is the constant true.
bool NeverBreaks(const Graph& body);

}  // namespace cofactor
