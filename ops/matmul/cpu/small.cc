// Small real products, with the rows of B as vectors. Compiled once for each of Highway's targets.
#include "cofactor/ops/lanes/bulk.h"
#include "cofactor/ops/matmul/cpu/loops.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/matmul/cpu/small.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

struct Sizes {
  Index m, n, k;
  Index down, across;  // the strides of A
};

// The block of the product at (i, j), from a B that is not transposed.
template <int kRows, int kVectors, class D, class T>
HWY_INLINE void MultiplyTile(D d, const Sizes& s, const T* a, const T* b, T* c, Index i, Index j) {
  constexpr Index kLanes = hn::MaxLanes(d);
  const Index width = kVectors > 1 ? kLanes : s.n - j;
  hn::Vec<D> sums[kVectors][kRows];
  for (auto& column : sums) {
    for (auto& sum : column) sum = hn::Zero(d);
  }
  for (Index l = 0; l < s.k; ++l) {
    for (int v = 0; v < kVectors; ++v) {
      const auto row = LoadUpTo(d, b + l * s.n + j + v * kLanes, width);
      for (int r = 0; r < kRows; ++r)
        sums[v][r] = hn::MulAdd(hn::Set(d, a[(i + r) * s.down + l * s.across]), row, sums[v][r]);
    }
  }
  for (int v = 0; v < kVectors; ++v) {
    for (int r = 0; r < kRows; ++r)
      StoreUpTo(sums[v][r], d, c + (i + r) * s.n + j + v * kLanes, width);
  }
}

// A single row takes several vectors at once, so that their sums overlap.
template <int kRows, class D, class T>
HWY_INLINE void MultiplyRows(D d, const Sizes& s, const T* a, const T* b, T* c, Index i) {
  constexpr Index kLanes = hn::MaxLanes(d);
  Index j = 0;
  if constexpr (kRows == 1) {
    for (; j + 8 * kLanes <= s.n; j += 8 * kLanes) MultiplyTile<1, 8>(d, s, a, b, c, i, j);
  }
  for (; j < s.n; j += kLanes) MultiplyTile<kRows, 1>(d, s, a, b, c, i, j);
}

template <class D, class T>
HWY_INLINE void MultiplyByRows(D d, const Sizes& s, const T* a, const T* b, T* c) {
  Index i = 0;
  for (; i + 8 <= s.m; i += 8) MultiplyRows<8>(d, s, a, b, c, i);
  for (; i + 4 <= s.m; i += 4) MultiplyRows<4>(d, s, a, b, c, i);
  if (s.m - i == 3) MultiplyRows<3>(d, s, a, b, c, i);
  if (s.m - i == 2) MultiplyRows<2>(d, s, a, b, c, i);
  if (s.m - i == 1) MultiplyRows<1>(d, s, a, b, c, i);
}

// c[r] is the product of x with row r of `rows`.
template <int kRows = 4, class D, class T>
HWY_INLINE void MultiplyByDots(D d, Index count, Index k, const T* rows, const T* x, T* c) {
  for (; count >= kRows; count -= kRows, rows += kRows * k, c += kRows) {
    hn::Vec<D> sums[kRows];
    for (auto& sum : sums) sum = hn::Zero(d);
    for (Index l = 0; l < k; l += hn::Lanes(d)) {
      const auto part = LoadUpTo(d, x + l, k - l);
      for (int r = 0; r < kRows; ++r)
        sums[r] = hn::MulAdd(LoadUpTo(d, rows + r * k + l, k - l), part, sums[r]);
    }
    for (int r = 0; r < kRows; ++r) c[r] = hn::ReduceSum(d, sums[r]);
  }
  if constexpr (kRows > 1) MultiplyByDots<1>(d, count, k, rows, x, c);
}

// The vectors of D run along the rows of B, or along k where the product is a vector.
template <class D, class T = hn::TFromD<D>>
void MultiplySmall(const MatMulShape& shape, const T* a, const T* b, T* c, Index count) {
  const D d;
  const Index m = shape.m;
  const Index n = shape.n;
  const Index k = shape.k;
  const Sizes s = {m, n, k, shape.transpose_a ? 1 : k, shape.transpose_a ? m : 1};
  const bool transpose_a = shape.transpose_a;
  const bool transpose_b = shape.transpose_b;
  const Index a_step = shape.batch.inner_stride(0) * m * k;
  const Index b_step = shape.batch.inner_stride(1) * k * n;
  for (; count > 0; --count, a += a_step, b += b_step, c += m * n) {
    if (n == 1 && !transpose_a) {
      MultiplyByDots(d, m, k, a, b, c);
    } else if (n == 1) {
      MultiplyByRows(d, {1, m, k, k, 1}, b, a, c);
    } else if (!transpose_b) {
      MultiplyByRows(d, s, a, b, c);
    } else if (m == 1) {
      MultiplyByDots(d, n, k, b, a, c);
    } else if (k * n > kSmallProductLimit) {
      for (Index e = 0; e < m * n; ++e) c[e] = shape.Element(a, b, e / n, e % n);
    } else {
      T rows_of_b[kSmallProductLimit];
      TransposeMatrix(b, k, static_cast<int>(n), static_cast<int>(k), sizeof(T), rows_of_b, n);
      MultiplyByRows(d, s, a, rows_of_b, c);
    }
  }
}

template <class T>
MatrixProducts<T> SelectProducts(const MatMulShape& s) {
  const bool by_dots = s.n == 1 ? !s.transpose_a : s.m == 1 && s.transpose_b;
  const Index length = by_dots ? s.k : (s.n == 1 ? s.m : s.n);
  return length <= 4 ? MultiplySmall<hn::CappedTag<T, 4>> : MultiplySmall<hn::CappedTag<T, 8>>;
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
MatrixProducts<T> SmallProducts(const MatMulShape& shape) {
  HWY_EXPORT_T(Targets, SelectProducts<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(shape);
}

template MatrixProducts<float> SmallProducts<float>(const MatMulShape&);
template MatrixProducts<double> SmallProducts<double>(const MatMulShape&);

}  // namespace cofactor::cpu
#endif
