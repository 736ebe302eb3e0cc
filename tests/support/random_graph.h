// Graphs on batches of square matrices, made of any sequence of steps.
#pragma once

#include "support/device_test.h"
#include "support/reference.h"

namespace cofactor::testing {

inline constexpr unsigned kKindsOfStep = 18;

// The kind of a step, and which earlier value it takes besides the last. Any numbers will do.
using Steps = std::vector<std::pair<unsigned, unsigned>>;

// Of a batch and one matrix. It gives its last value, and one from half-way.
GraphFunction RandomGraph(const Steps& steps);
Tensors RandomGraphInputs(int batch, DType dtype, Random& random, int n = 3);

// A random graph as the body of one of the kinds of control flow, and its inputs.
std::pair<GraphFunction, Tensors> RandomProgram(int seed, Random& random);

Tensor RandomBatch(int count, int n, DType dtype, Random& random);
// Gaussian.
Tensor Noise(const Shape& shape, DType dtype, Random& random);

}  // namespace cofactor::testing
