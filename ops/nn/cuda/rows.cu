// A warp for each row, or a thread for a short one. A thread reads and writes the same elements, so
// the output may be the input.
#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

template <int kLanes>
__device__ double SumOverLanes(double x) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    x += __shfl_xor_sync(kWholeWarp, x, distance);
  return x;
}

// ForEach gives a warp 32 neighbouring items, so all of its threads work on one row.
template <class T, int kLanes>
struct NormalizeRow {
  __device__ void Softmax(const T* x, T* y, int lane) const {
    const Index n = problem.length;
    T largest = -INFINITY;
    for (Index i = lane; i < n; i += kLanes) largest = fmax(largest, x[i]);
    for (int distance = kLanes / 2; distance > 0; distance /= 2)
      largest = fmax(largest, __shfl_xor_sync(kWholeWarp, largest, distance));
    // The sum of the powers less 1, which keeps the digits of those that are far below the largest.
    double rest = 0;
    int ones = 0;
    for (Index i = lane; i < n; i += kLanes) {
      const T shifted = x[i] - largest;
      rest += shifted == 0 ? 0 : exp(shifted);
      ones += shifted == 0;
    }
    rest = SumOverLanes<kLanes>(rest) + (SumOverLanes<kLanes>(ones) - 1);
    const auto total = static_cast<T>(1 + rest);
    const bool logarithm = problem.function == RowFunction::kLogSoftmax;
    const T log_total = log1p(static_cast<T>(rest));
    for (Index i = lane; i < n; i += kLanes)
      y[i] = logarithm ? x[i] - largest - log_total : exp(x[i] - largest) / total;
  }

  __device__ void LayerNormalization(const T* x, T* y, int lane) const {
    const Index n = problem.length;
    double sum = 0;
    for (Index i = lane; i < n; i += kLanes) sum += x[i];
    const auto mean = static_cast<T>(SumOverLanes<kLanes>(sum) / n);
    double squares = 0;
    for (Index i = lane; i < n; i += kLanes) squares += (x[i] - mean) * (x[i] - mean);
    const auto factor = static_cast<T>(rsqrt(SumOverLanes<kLanes>(squares) / n + problem.epsilon));
    for (Index i = lane; i < n; i += kLanes) {
      const T bias = problem.bias != nullptr ? static_cast<const T*>(problem.bias)[i] : 0;
      y[i] = (x[i] - mean) * factor * static_cast<const T*>(problem.scale)[i] + bias;
    }
  }

  __device__ void operator()(Index thread) const {
    const Index first = thread / kLanes * problem.length;
    const T* const x = static_cast<const T*>(problem.input) + first;
    T* const y = static_cast<T*>(problem.output) + first;
    const auto lane = static_cast<int>(thread % kLanes);
    if (problem.function == RowFunction::kLayerNormalization) return LayerNormalization(x, y, lane);
    Softmax(x, y, lane);
  }

  RowProblem problem;
};

}  // namespace

template <class T>
void LaunchRows(const RowProblem& problem, cudaStream_t stream) {
  if (problem.length <= 8) return ForEach(problem.rows, NormalizeRow<T, 1>{problem}, stream);
  ForEach(problem.rows * kWarpSize, NormalizeRow<T, kWarpSize>{problem}, stream);
}

template void LaunchRows<float>(const RowProblem&, cudaStream_t);
template void LaunchRows<double>(const RowProblem&, cudaStream_t);

}  // namespace cofactor::cuda
