#pragma once

#include "cofactor/ops/fusion/cuda/block_program.h"

namespace cofactor::fusion {

// CUDA for `Fused(rows, failures, loaded..., stored...)`, with the buffers in the order of the
// steps. Like a thread's, it holds neither the size of the batch nor any name from a model.
std::string BlockSource(const BlockProgram& program);

}  // namespace cofactor::fusion
