#pragma once

#include <cuda_runtime_api.h>

#include "cofactor/ops/nn/problem.h"

namespace cofactor::cuda {

// The zeros around an image, which are not in memory. See ConvolutionSizes::WindowFitsMask.
struct Margins {
  static constexpr int kMaxRank = 3;

  struct Axis {
    int size, before, window, dilation, positions;
  };

  int rank = 0;      // 0 if there are none
  int window = 1;    // the product over the axes
  Index origin = 0;  // the offset that the first of the zeros would have
  Axis axes[kMaxRank] = {};
};

// y[item][i][p] = Σₜ w[item mod groups][i][t]·x[item][taps(t) + positions(p)]
struct ConvolutionProblem {
  Index items, groups, m;
  Index item_size;  // of x
  Strided<1> taps = {}, positions = {};
  Margins margins;
  bool has_relu;
};

// For float and double.
template <class T>
void LaunchRows(const RowProblem& problem, cudaStream_t stream);
// `bias` may be null.
template <class T>
void LaunchConvolution(const ConvolutionProblem& problem, const T* x, const T* w, const T* bias,
                       T* y, cudaStream_t stream);

template <class T>
void LaunchSampling(const SamplingProblem& problem, const T* x, const T* grid, T* y,
                    cudaStream_t stream);

}  // namespace cofactor::cuda
