// Holds a run against the same graph run node by node on the CPU.
#pragma once

#include "support/device_test.h"

namespace cofactor::testing {

// The labels of a run's steps.
using Labels = std::vector<std::string>;

// A random graph may have an output that rounding decides, such as a gradient that is all noise.
// That shows in the reference itself, when the inputs change in their last bits.
enum class IllConditioned { kFails, kIsLeftOut };

void ExpectAgreesWithUnfused(const Graph& graph, const Tensors& inputs, const Tensors& found,
                             double tolerance,
                             IllConditioned ill_conditioned = IllConditioned::kFails,
                             OnFailure on_failure = OnFailure::kError);

Labels ExpectSameAsUnfused(const GraphFunction& function, const Tensors& inputs,
                           SessionOptions options, double tolerance,
                           IllConditioned ill_conditioned = IllConditioned::kFails);

// Adds the gradient, by every input, of a loss made of the first two outputs.
GraphFunction WithGradient(const GraphFunction& function);

}  // namespace cofactor::testing
