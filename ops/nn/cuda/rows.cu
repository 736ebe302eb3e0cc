// A warp for each row. A thread reads and writes the same elements, so the output may be the input.
#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

__device__ double SumOverWarp(double x) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    x += __shfl_xor_sync(kWholeWarp, x, distance);
  return x;
}

// ForEach gives a warp 32 neighbouring items, so all of its threads work on one row.
template <class T>
struct NormalizeRow {
  __device__ void Softmax(const T* x, T* y, int lane) const {
    const Index n = problem.length;
    T largest = -INFINITY;
    for (Index i = lane; i < n; i += kWarpSize) largest = fmax(largest, x[i]);
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
      largest = fmax(largest, __shfl_xor_sync(kWholeWarp, largest, distance));
    double sum = 0;
    for (Index i = lane; i < n; i += kWarpSize) sum += exp(x[i] - largest);
    const auto total = static_cast<T>(SumOverWarp(sum));
    const bool logarithm = problem.function == RowFunction::kLogSoftmax;
    const T log_total = log(total);
    for (Index i = lane; i < n; i += kWarpSize)
      y[i] = logarithm ? x[i] - largest - log_total : exp(x[i] - largest) / total;
  }

  __device__ void LayerNormalization(const T* x, T* y, int lane) const {
    const Index n = problem.length;
    double sum = 0;
    for (Index i = lane; i < n; i += kWarpSize) sum += x[i];
    const auto mean = static_cast<T>(SumOverWarp(sum) / n);
    double squares = 0;
    for (Index i = lane; i < n; i += kWarpSize) squares += (x[i] - mean) * (x[i] - mean);
    const auto factor = static_cast<T>(rsqrt(SumOverWarp(squares) / n + problem.epsilon));
    for (Index i = lane; i < n; i += kWarpSize) {
      const T bias = problem.bias != nullptr ? static_cast<const T*>(problem.bias)[i] : 0;
      y[i] = (x[i] - mean) * factor * static_cast<const T*>(problem.scale)[i] + bias;
    }
  }

  __device__ void operator()(Index thread) const {
    const Index first = thread / kWarpSize * problem.length;
    const T* const x = static_cast<const T*>(problem.input) + first;
    T* const y = static_cast<T*>(problem.output) + first;
    const auto lane = static_cast<int>(thread % kWarpSize);
    if (problem.function == RowFunction::kLayerNormalization) return LayerNormalization(x, y, lane);
    Softmax(x, y, lane);
  }

  RowProblem problem;
};

}  // namespace

template <class T>
void LaunchRows(const RowProblem& problem, cudaStream_t stream) {
  ForEach(problem.rows * kWarpSize, NormalizeRow<T>{problem}, stream);
}

template void LaunchRows<float>(const RowProblem&, cudaStream_t);
template void LaunchRows<double>(const RowProblem&, cudaStream_t);

}  // namespace cofactor::cuda
