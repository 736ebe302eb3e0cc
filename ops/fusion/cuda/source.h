#pragma once

#include "cofactor/ops/fusion/scalar_program.h"

namespace cofactor::fusion {

// A block is one warp, with an item for each thread.
inline constexpr int kItemsPerBlock = 32;

// CUDA for the kernel `Fused(items, failures, inputs..., outputs...)`. It holds numbers and the
// names of operators, and so neither the size of the batch nor any name from a model.
std::string CudaSource(const ScalarProgram& program);

}  // namespace cofactor::fusion
