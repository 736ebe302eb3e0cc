#include "cofactor/ops/matmul/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"

namespace cofactor::cuda {
namespace {

template <class T>
struct ProductElement {
  __device__ void operator()(Index element) const {
    const Index row = element / s.n;
    const auto at = s.batch(row / s.m);
    const T* a_row = a + (at[0] * s.m + row % s.m) * s.k;
    const T* b_column = b + at[1] * s.k * s.n + element % s.n;
    T sum = 0;
    for (Index l = 0; l < s.k; ++l) sum += a_row[l] * b_column[l * s.n];
    c[element] = sum;
  }

  MatMulShape s;
  const T* a;
  const T* b;
  T* c;
};

}  // namespace

template <class T>
void LaunchSmallMatMul(const MatMulShape& shape, const T* a, const T* b, T* c,
                       cudaStream_t stream) {
  ForEach(shape.batch.count * shape.m * shape.n, ProductElement<T>{shape, a, b, c}, stream);
}

template void LaunchSmallMatMul(const MatMulShape&, const float*, const float*, float*,
                                cudaStream_t);
template void LaunchSmallMatMul(const MatMulShape&, const double*, const double*, double*,
                                cudaStream_t);

}  // namespace cofactor::cuda
