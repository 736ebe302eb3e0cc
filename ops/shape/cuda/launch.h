#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/shape/copy.h"

namespace cofactor::cuda {

void LaunchCopy(const StridedCopy& copy, cudaStream_t stream);

}  // namespace cofactor::cuda
