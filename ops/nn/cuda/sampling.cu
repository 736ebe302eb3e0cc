// A thread for each point.
#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/ops/nn/sampling-inl.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

template <class T>
struct SamplePoint {
  __device__ void operator()(Index point) const {
    const scalar::LinearTaps<T> across(grid[2 * point], p.width, p.align_corners);
    const scalar::LinearTaps<T> down(grid[2 * point + 1], p.height, p.align_corners);
    const Index item = point / p.points;
    for (Index plane = item * p.channels; plane < (item + 1) * p.channels; ++plane) {
      const T* const image = x + plane * p.height * p.width;
      y[(plane - item) * p.points + point] = scalar::Interpolate(
          p, down, across, [&](T offset) { return __ldg(image + static_cast<int>(offset)); });
    }
  }

  SamplingProblem p;
  const T* x;
  const T* grid;
  T* y;
};

}  // namespace

template <class T>
void LaunchSampling(const SamplingProblem& problem, const T* x, const T* grid, T* y,
                    cudaStream_t stream) {
  ForEach(problem.items * problem.points, SamplePoint<T>{problem, x, grid, y}, stream);
}

template decltype(LaunchSampling<float>) LaunchSampling<float>;
template decltype(LaunchSampling<double>) LaunchSampling<double>;

}  // namespace cofactor::cuda
