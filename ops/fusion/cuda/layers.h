#pragma once

#include "cofactor/ops/fusion/partition/partition.h"

namespace cofactor::fusion {

// Gives each DirectConv the padding before it, and the bias and the Relu after it, where nothing
// else reads what lies between. As passes of their own they take longer than the convolution.
absl::StatusOr<FusedGraph> JoinIntoLayers(FusedGraph fused);

}  // namespace cofactor::fusion
