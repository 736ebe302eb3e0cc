#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/matmul/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"
#include "cofactor/runtime/tensor/dtype.h"

namespace cofactor::cuda {
namespace {

// A thread has kRows elements of a column, which share the loads of B and the work on offsets.
template <class T, int kRows>
struct ProductPart {
  COFACTOR_PORTABLE Index bands() const { return (s.m + kRows - 1) / kRows; }
  Index count() const { return s.batch.count * bands() * s.n; }

  __device__ void operator()(Index part) const {
    const Index j = part % s.n;
    const Index item = part / s.n / bands();
    const Index top = (part / s.n - item * bands()) * kRows;
    const auto at = s.batch(item);
    const T* column = b + at[1] * s.k * s.n + (s.transpose_b ? j * s.k : j);
    const T* rows[kRows];
    for (int r = 0; r < kRows; ++r)
      rows[r] = a + at[0] * s.m * s.k + min(top + r, s.m - 1) * (s.transpose_a ? 1 : s.k);
    T sums[kRows] = {};
    for (Index l = 0; l < s.k; ++l, column += s.transpose_b ? 1 : s.n) {
      for (int r = 0; r < kRows; ++r)
        sums[r] = sums[r] + rows[r][s.transpose_a ? l * s.m : l] * *column;
    }
    for (int r = 0; r < kRows; ++r) {
      if (top + r < s.m) c[(item * s.m + top + r) * s.n + j] = sums[r];
    }
  }

  MatMulShape s;
  const T* a;
  const T* b;
  T* c;
};

}  // namespace

template <class T>
void LaunchSmallMatMul(const MatMulShape& shape, const void* a, const void* b, void* c,
                       cudaStream_t stream) {
  using N = scalar::Number<T>;
  const auto launch = [&]<int kRows>() {
    const ProductPart<N, kRows> part{shape, static_cast<const N*>(a), static_cast<const N*>(b),
                                     static_cast<N*>(c)};
    ForEach(part.count(), part, stream);
  };
  shape.m < 4 ? launch.template operator()<1>() : launch.template operator()<4>();
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchSmallMatMul);

}  // namespace cofactor::cuda
