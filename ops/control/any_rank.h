#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// What `body` builds of `values`. If it refuses them because a rank is unknown, as it is after an
// If whose branches differ in rank, it is built once for each rank up to 6 that it accepts, and a
// run takes the branch for the rank that it meets. That is done for at most two of the values.
std::vector<Value> ForAnyRank(const std::vector<Value>& values, const GraphBuilder::Body& body);

}  // namespace cofactor
