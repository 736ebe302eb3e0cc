#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <numeric>
#include <span>

#include "cofactor/ops/nn/problem.h"

namespace cofactor::cuda {

// The zeros around an image, which are not in memory.
struct Margins {
  static constexpr int kMaxRank = 3;
  // Each element of a window gets a bit.
  static bool CanHave(std::span<const int64_t> window) {
    return window.size() <= kMaxRank &&
           std::reduce(window.begin(), window.end(), int64_t{1}, std::multiplies()) <= 32;
  }

  struct Axis {
    int size, before, window, dilation, positions;
  };

  int rank = 0;      // 0 if there are none
  int window = 1;    // the product over the axes
  Index origin = 0;  // the offset that the first of the zeros would have
  Axis axes[kMaxRank] = {};
};

struct LayerProblem : ConvolutionProblem {
  Margins margins;
  bool has_relu;
};

// For float and double.
template <class T>
void LaunchRows(const RowProblem& problem, cudaStream_t stream);
// `bias` may be null.
template <class T>
void LaunchLayer(const LayerProblem& problem, const T* x, const T* w, const T* bias, T* y,
                 cudaStream_t stream);
template <class T>
void LaunchSampling(const SamplingProblem& problem, const T* x, const T* grid, T* y,
                    cudaStream_t stream);

}  // namespace cofactor::cuda
