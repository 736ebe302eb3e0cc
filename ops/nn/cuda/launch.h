#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/nn/problem.h"

namespace cofactor::cuda {

// For float and double.
template <class T>
void LaunchRows(const RowProblem& problem, cudaStream_t stream);
template <class T>
void LaunchConvolution(const ConvolutionProblem& problem, const T* x, const T* w, T* y,
                       cudaStream_t stream);
template <class T>
void LaunchSampling(const SamplingProblem& problem, const T* x, const T* grid, T* y,
                    cudaStream_t stream);

}  // namespace cofactor::cuda
