// Small real products, with the rows of B as vectors. Compiled once for each of Highway's targets.
#include "cofactor/ops/matmul/cpu/small.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/matmul/cpu/small.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

// Rows [i, i + kRows) of the product, from a B that is not transposed.
template <int kRows, class T>
HWY_INLINE void MultiplyRows(const MatMulShape& s, const T* a, const T* b, T* c, Index i) {
  const hn::CappedTag<T, 8> d;
  const Index down = s.transpose_a ? 1 : s.k;
  const Index across = s.transpose_a ? s.m : 1;
  const Index n = s.n;
  const Index k = s.k;
  for (Index j = 0; j < n; j += hn::Lanes(d)) {
    hn::Vec<decltype(d)> sums[kRows];
    for (auto& sum : sums) sum = hn::Zero(d);
    for (Index l = 0; l < k; ++l) {
      const auto row = LoadUpTo(d, b + l * n + j, n - j);
      for (int r = 0; r < kRows; ++r)
        sums[r] = hn::MulAdd(hn::Set(d, a[(i + r) * down + l * across]), row, sums[r]);
    }
    for (int r = 0; r < kRows; ++r) StoreUpTo(sums[r], d, c + (i + r) * n + j, n - j);
  }
}

template <class T>
void MultiplySmall(const MatMulShape& s, const T* a, const T* b, T* c) {
  if (s.n == 1 || s.k * s.n > cpu::kSmallProductLimit) {
    for (Index i = 0; i < s.m; ++i) {
      for (Index j = 0; j < s.n; ++j) c[i * s.n + j] = s.Element(a, b, i, j);
    }
    return;
  }
  T rows_of_b[cpu::kSmallProductLimit];
  if (s.transpose_b) {
    for (Index j = 0; j < s.n; ++j) {
      for (Index l = 0; l < s.k; ++l) rows_of_b[l * s.n + j] = b[j * s.k + l];
    }
    b = rows_of_b;
  }
  Index i = 0;
  for (; i + 4 <= s.m; i += 4) MultiplyRows<4>(s, a, b, c, i);
  if (s.m - i == 3) MultiplyRows<3>(s, a, b, c, i);
  if (s.m - i == 2) MultiplyRows<2>(s, a, b, c, i);
  if (s.m - i == 1) MultiplyRows<1>(s, a, b, c, i);
}

template <class T>
MatrixProduct<T> SelectProduct() {
  return MultiplySmall<T>;
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
MatrixProduct<T> SmallProduct() {
  HWY_EXPORT_T(Targets, SelectProduct<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)();
}

template MatrixProduct<float> SmallProduct<float>();
template MatrixProduct<double> SmallProduct<double>();

}  // namespace cofactor::cpu
#endif
