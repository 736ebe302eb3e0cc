#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/matmul/cuda/launch.h"
#include "cofactor/runtime/cuda/for_each.cuh"
#include "cofactor/runtime/dtype.h"

namespace cofactor::cuda {
namespace {

template <class T>
struct ProductElement {
  __device__ void operator()(Index element) const {
    const Index row = element / s.n;
    const auto at = s.batch(row / s.m);
    c[element] = s.Element(a + at[0] * s.m * s.k, b + at[1] * s.k * s.n, row % s.m, element % s.n);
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
  ForEach(shape.batch.count * shape.m * shape.n,
          ProductElement<N>{shape, static_cast<const N*>(a), static_cast<const N*>(b),
                            static_cast<N*>(c)},
          stream);
}

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(LaunchSmallMatMul);

}  // namespace cofactor::cuda
