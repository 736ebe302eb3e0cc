// Gauss-Jordan as in lu_warp.cu, whose rows are never moved. Each step shifts the columns left, and
// puts the new one at the end. So the pivot is always in the first register, and the steps need not
// be unrolled.
#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/cuda/inverse_rows.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

template <class R>
struct Candidate {
  __device__ bool Beats(const Candidate& other) const {
    return magnitude > other.magnitude ||
           (magnitude == other.magnitude && position < other.position);
  }

  R magnitude;  // −1 for a row that has been a pivot's
  int position;
};

template <class R>
__device__ Candidate<R> BestOfWarp(Candidate<R> own) {
  R largest = own.magnitude;
#pragma unroll
  for (int hop = 1; hop < kWarpSize; hop *= 2)
    largest = fmax(largest, __shfl_xor_sync(kWholeWarp, largest, hop));
  int earliest = own.magnitude == largest ? own.position : INT32_MAX;
#if __CUDA_ARCH__ >= 800
  earliest = __reduce_min_sync(kWholeWarp, earliest);
#else
  for (int hop = 1; hop < kWarpSize; hop *= 2)
    earliest = min(earliest, __shfl_xor_sync(kWholeWarp, earliest, hop));
#endif
  return {largest, earliest};
}

template <class T, int kOrder>
__global__ void __launch_bounds__((kOrder + kWarpSize - 1) / kWarpSize * kWarpSize)
    RowInverseKernel(const __grid_constant__ LuProblem p) {
  using R = scalar::RealOf<T>;
  constexpr int kWarps = (kOrder + kWarpSize - 1) / kWarpSize;
  extern __shared__ double2 shared_words[];
  __shared__ __align__(16) T pivot_row[kOrder];
  __shared__ Candidate<R> candidates[kWarps];
  __shared__ int row_at[kOrder];
  const int n = p.n;
  const int row = threadIdx.x;
  const int stride = n | 1;
  T* const staged = reinterpret_cast<T*>(shared_words);
  const auto for_each_element = [&](auto body) {
#pragma unroll 8
    for (int i = 0; row < n && i < n; ++i)
      body(staged[i * stride + row], (Index{blockIdx.x} * n + i) * n + row);
  };
  for_each_element([&](T& element, Index offset) { element = static_cast<const T*>(p.a)[offset]; });
  __syncthreads();

  T a[kOrder];
  R zero_if_finite = 0;
#pragma unroll
  for (int j = 0; j < kOrder; ++j) {
    a[j] = row < n && j < n ? staged[row * stride + j] : T{};
    zero_if_finite = scalar::AddRealDot(a[j], T{}, zero_if_finite);
  }
  int info = __syncthreads_or(zero_if_finite != 0) ? kInfoNotFinite : 0;
  int position = row < n ? row : -1;
  T own_pivot = {};
  for (int k = 0; k < n && info == 0; ++k) {
    // NaN counts as largest, so there always is a pivot.
    const R magnitude = position >= k ? fmin(scalar::SumOfParts(a[0]), scalar::Infinity<R>()) : -1;
    Candidate<R> best = BestOfWarp<R>({magnitude, position});
    if (row % kWarpSize == 0) candidates[row / kWarpSize] = best;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp)
      best = candidates[warp].Beats(best) ? candidates[warp] : best;
    const bool is_pivot_row = position == best.position;
    position = is_pivot_row ? k : (position == k ? best.position : position);
    if (is_pivot_row) {
      row_at[k] = row;
      own_pivot = a[0];
#pragma unroll
      for (int j = 0; j < kOrder; ++j) pivot_row[j] = a[j];
    }
    __syncthreads();
    if (best.magnitude == 0) info = k + 1;
    const T multiplier = is_pivot_row ? T{} : scalar::Divisor<T>(pivot_row[0]).Divide(a[0]);
#pragma unroll
    for (int j = 1; j < kOrder; ++j) a[j - 1] = scalar::NegMulAdd(multiplier, pivot_row[j], a[j]);
    a[kOrder - 1] = is_pivot_row ? scalar::Splat<T>(1) : scalar::Neg(multiplier);
  }

  const T factor = scalar::Divisor<T>(own_pivot).Divide(scalar::Splat<T>(1));
#pragma unroll
  for (int j = 0; j < kOrder; ++j) {
    if (const int k = j - (kOrder - n); info == 0 && row < n && k >= 0)
      staged[position * stride + row_at[k]] = a[j] * factor;
  }
  __syncthreads();
  for_each_element([&](T& element, Index offset) {
    static_cast<T*>(p.result)[offset] = info == 0 ? element : scalar::NotANumber<T>();
  });
  if (row == 0) p.SetInfo(blockIdx.x, info);
}

// The orders that are compiled are 16, 32, 48, 64, 96 and 128.
template <class T, int kOrder>
void LaunchRowsForOrder(const LuProblem& p, cudaStream_t stream) {
  constexpr int kSmaller = kOrder > 64 ? kOrder - 32 : kOrder - 16;
  if constexpr (kSmaller > (std::is_floating_point_v<T> ? kWarpSize : 0)) {
    if (p.n <= kSmaller) return LaunchRowsForOrder<T, kSmaller>(p, stream);
  }
  const auto kernel = RowInverseKernel<scalar::Number<T>, kOrder>;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                       RowInverseSharedBytes<T>(kOrder));
  kernel<<<p.count(), BlocksFor(kOrder, kWarpSize) * kWarpSize, RowInverseSharedBytes<T>(p.n),
           stream>>>(p);
}

}  // namespace

template <class T>
void LaunchRowInverse(const LuProblem& problem, cudaStream_t stream) {
  LaunchRowsForOrder<T, kMaxRowOrder<T>>(problem, stream);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchRowInverse);

}  // namespace cofactor::cuda
