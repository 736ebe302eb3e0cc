// Holds a run against the same graph run node by node on the CPU.
#pragma once

#include "support/device_test.h"

namespace cofactor::testing {

// The labels of a run's steps.
using Labels = std::vector<std::string>;

Labels ExpectSameAsUnfused(const GraphFunction& function, const Tensors& inputs,
                           SessionOptions options, double tolerance);

// Adds the gradient, by every input, of a loss made of the first two outputs.
GraphFunction WithGradient(const GraphFunction& function);

}  // namespace cofactor::testing
