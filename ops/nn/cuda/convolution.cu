// A thread sums a few output channels at a few positions. Its block shares their weights.
// Instructions bound this work, so all that is done for each position is in 32 bits.
#include "cofactor/ops/nn/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"
#include "cofactor/runtime/cuda/quick_walk.cuh"

namespace cofactor::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kChannels = 8;
constexpr int kPositions = 4;
constexpr int kStretch = kThreads * kPositions;

template <class T>
struct Layer {
  ConvolutionProblem p;
  const T* x;
  const T* w;
  const T* bias;
  T* y;
  QuickWalk<1> taps = p.taps;
  QuickWalk<1> positions = p.positions;
  Index all_positions = p.items / p.groups * p.positions.count;  // of one group
};

// Of a tap or a position: its offset in the image, and bits for the elements of a window. A tap has
// its own, and a position those that lie in the image.
struct alignas(8) Place {
  int offset;
  unsigned bits;
};

__device__ unsigned InsideBits(const Margins& margins, unsigned position) {
  unsigned bits = 1;
  int width = 1;
#pragma unroll 1
  for (int i = margins.rank - 1; i >= 0; --i) {
    const Margins::Axis& axis = margins.axes[i];
    int at = static_cast<int>(position % axis.positions) - axis.before;
    position /= axis.positions;
    const unsigned of_later_axes = bits;
    bits = 0;
#pragma unroll 1
    for (int k = 0; k < axis.window; ++k, at += axis.dilation)
      bits |= at >= 0 && at < axis.size ? of_later_axes << (k * width) : 0;
    width *= axis.window;
  }
  return bits;
}

// Keeps the compiler from working the address out anew at each use.
template <class T>
__device__ T* Settled(T* address) {
  asm("" : "+l"(address));
  return address;
}

template <class T>
__global__ void __launch_bounds__(kThreads) Convolve(const __grid_constant__ Layer<T> c) {
  __shared__ __align__(16) T weights[kThreads][kChannels];
  __shared__ Place taps[kThreads];
  __shared__ Place windows[kStretch];
  const ConvolutionProblem& p = c.p;
  const unsigned m = p.m, groups = p.groups, depth = p.taps.count, count = p.positions.count;
  const unsigned tiles = (m + kChannels - 1) / kChannels;
  const unsigned top = blockIdx.x % tiles * kChannels;
  const unsigned group = blockIdx.x / tiles % groups;
  const Index first = Index{blockIdx.x / tiles / groups} * kStretch;
  const Index first_image = first / count;
  const unsigned first_position = first - first_image * count;
  const unsigned length = min(c.all_positions - first, Index{kStretch});

#pragma unroll 1
  for (unsigned i = threadIdx.x; i < min(count, length); i += kThreads) {
    const unsigned position = (first_position + i) % count;
    windows[i] = {static_cast<int>(c.positions(position)[0] + p.margins.origin),
                  InsideBits(p.margins, position)};
  }
  __syncthreads();
  // Threads past the end repeat the last position.
  const auto own = [&](int j) { return min(j * kThreads + threadIdx.x, length - 1); };
  const auto item_of = [&](unsigned i) {
    return (first_image + (first_position + i) / count) * groups + group;
  };
  const T* from[kPositions];
  unsigned inside[kPositions];
#pragma unroll
  for (int j = 0; j < kPositions; ++j) {
    const unsigned i = own(j);
    from[j] = Settled(c.x + (item_of(i) * p.item_size + windows[i % count].offset));
    inside[j] = windows[i % count].bits;
  }

  T sums[kChannels][kPositions] = {};
  for (unsigned begin = 0; begin < depth; begin += kThreads) {
    __syncthreads();
    if (const unsigned tap = begin + threadIdx.x; tap < depth) {
      taps[threadIdx.x] = {static_cast<int>(c.taps(tap)[0]), 1U << (tap % p.margins.window)};
      const T* const of_tap = c.w + (Index{group} * m * depth + tap);
      for (int i = 0; i < kChannels; ++i)
        weights[threadIdx.x][i] = of_tap[Index{min(top + i, m - 1)} * depth];
    }
    __syncthreads();
    const unsigned end = min(depth - begin, kThreads);
#pragma unroll 4
    for (unsigned tap = 0; tap < end; ++tap) {
      const Place place = taps[tap];
      T elements[kPositions];
#pragma unroll
      for (int j = 0; j < kPositions; ++j)
        elements[j] = (inside[j] & place.bits) != 0 ? __ldg(from[j] + place.offset) : 0;
#pragma unroll
      for (int i = 0; i < kChannels; ++i) {
#pragma unroll
        for (int j = 0; j < kPositions; ++j) sums[i][j] += weights[tap][i] * elements[j];
      }
    }
  }

  const T least = p.has_relu ? 0 : -INFINITY;
  T* to[kPositions];
#pragma unroll
  for (int j = 0; j < kPositions; ++j) {
    const unsigned i = own(j);
    to[j] = Settled(c.y + ((item_of(i) * m + top) * count + (first_position + i) % count));
  }
#pragma unroll
  for (int i = 0; i < kChannels; ++i) {
    if (top + i >= m) break;
    const T bias = c.bias != nullptr ? __ldg(c.bias + (group * m + top + i)) : 0;
#pragma unroll
    for (int j = 0; j < kPositions; ++j) {
      const T sum = sums[i][j] + bias;
      *to[j] = sum < least ? least : sum;
      to[j] += count;
    }
  }
}

}  // namespace

template <class T>
void LaunchConvolution(const ConvolutionProblem& problem, const T* x, const T* w, const T* bias,
                       T* y, cudaStream_t stream) {
  const Layer<T> layer{problem, x, w, bias, y};
  const Index stretches = BlocksFor(layer.all_positions, kStretch);
  Convolve<<<stretches * problem.groups * BlocksFor(problem.m, kChannels), kThreads, 0, stream>>>(
      layer);
}

template decltype(LaunchConvolution<float>) LaunchConvolution<float>;
template decltype(LaunchConvolution<double>) LaunchConvolution<double>;

}  // namespace cofactor::cuda
