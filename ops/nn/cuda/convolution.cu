// A thread sums a few output channels at a few positions. Its block shares their weights.
#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"
#include "cofactor/runtime/cuda/quick_walk.cuh"

namespace cofactor::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kChannels = 8;
constexpr int kPositions = 4;

template <class T>
struct Convolution {
  __host__ __device__ Index tiles() const { return (p.m + kChannels - 1) / kChannels; }
  __host__ __device__ Index positions_of_group() const {
    return p.items / p.groups * p.positions.count;
  }

  ConvolutionProblem p;
  const T* x;
  const T* w;
  T* y;
  QuickWalk<1> taps = p.taps;
  QuickWalk<1> positions = p.positions;
};

template <class T>
__global__ void __launch_bounds__(kThreads) Convolve(const __grid_constant__ Convolution<T> c) {
  __shared__ __align__(16) T weights[kThreads][kChannels];
  __shared__ Index offsets[kThreads];
  const ConvolutionProblem& p = c.p;
  const Index top = blockIdx.x % c.tiles() * kChannels;
  const Index group = blockIdx.x / c.tiles() % p.groups;
  const Index first = blockIdx.x / c.tiles() / p.groups * kPositions * kThreads + threadIdx.x;
  const T* from[kPositions];
  T* to[kPositions];
#pragma unroll
  for (int j = 0; j < kPositions; ++j) {
    const Index own = min(first + j * kThreads, c.positions_of_group() - 1);
    const Index item = own / p.positions.count * p.groups + group;
    from[j] = c.x + item * p.item_size + c.positions(own % p.positions.count)[0];
    to[j] = c.y + (item * p.m + top) * p.positions.count + own % p.positions.count;
  }
  T sums[kChannels][kPositions] = {};
  for (Index begin = 0; begin < p.taps.count; begin += kThreads) {
    const auto count = static_cast<int>(min(p.taps.count - begin, Index{kThreads}));
    __syncthreads();
    if (const Index tap = begin + threadIdx.x; tap < p.taps.count) {
      offsets[threadIdx.x] = c.taps(tap)[0];
      for (int i = 0; i < kChannels; ++i)
        weights[threadIdx.x][i] = c.w[(group * p.m + min(top + i, p.m - 1)) * p.taps.count + tap];
    }
    __syncthreads();
#pragma unroll 4
    for (int tap = 0; tap < count; ++tap) {
#pragma unroll
      for (int j = 0; j < kPositions; ++j) {
        const T element = __ldg(from[j] + offsets[tap]);
#pragma unroll
        for (int i = 0; i < kChannels; ++i) sums[i][j] += weights[tap][i] * element;
      }
    }
  }
#pragma unroll
  for (int j = 0; j < kPositions; ++j) {
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
      if (top + i < p.m && first + j * kThreads < c.positions_of_group())
        to[j][i * p.positions.count] = sums[i][j];
    }
  }
}

}  // namespace

template <class T>
void LaunchConvolution(const ConvolutionProblem& problem, const T* x, const T* w, T* y,
                       cudaStream_t stream) {
  const Convolution<T> c{problem, x, w, y};
  const Index stretches = BlocksFor(c.positions_of_group(), kPositions * kThreads);
  Convolve<<<stretches * problem.groups * c.tiles(), kThreads, 0, stream>>>(c);
}

template decltype(LaunchConvolution<float>) LaunchConvolution<float>;
template decltype(LaunchConvolution<double>) LaunchConvolution<double>;

}  // namespace cofactor::cuda
