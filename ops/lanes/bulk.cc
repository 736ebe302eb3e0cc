// Compiled once for each of Highway's targets.
#include "cofactor/ops/lanes/bulk.h"

#include <algorithm>
#include <cstring>
#include <limits>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/lanes/bulk.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
T Largest(const T* matrix, const Trapezoid& part) {
  const hn::ScalableTag<T> d;
  const Index lanes = hn::Lanes(d);
  const size_t ahead = part.rows * part.width * sizeof(T);  // to the next matrix of a batch
  auto largest = hn::Zero(d);
  auto zero_if_finite = hn::Zero(d);
  const auto take = [&](auto x) HWY_ATTR {
    largest = hn::Max(largest, hn::Abs(x));
    zero_if_finite = hn::Or(zero_if_finite, hn::Sub(x, x));
  };
  for (Index i = 0; i < part.rows; ++i, matrix += part.width) {
    const Index end = std::min(part.end + i * part.end_step, part.width);
    Index j = part.begin + i * part.begin_step;
    for (; j + lanes <= end; j += lanes) {
      __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(matrix + j) + ahead),
                         0, 2);
      take(hn::LoadU(d, matrix + j));
    }
    if (j < end) take(hn::LoadN(d, matrix + j, end - j));
  }
  return hn::AllFalse(d, hn::IsNaN(zero_if_finite)) ? hn::ReduceMax(d, largest)
                                                    : std::numeric_limits<T>::infinity();
}

// A square of 16 bytes a side. The strides count bytes.
template <int kBytes>
HWY_INLINE void TransposeSquare(const char* from, Index from_stride, char* to, Index to_stride) {
  using Word = std::conditional_t<kBytes == 4, uint32_t, uint64_t>;
  constexpr int kSide = 16 / kBytes;
  const hn::Full128<Word> d;
  hn::Vec<decltype(d)> rows[kSide];
  for (int r = 0; r < kSide; ++r)
    rows[r] = hn::LoadU(d, reinterpret_cast<const Word*>(from + r * from_stride));
  for (int round = 1; round < kSide; round *= 2) {
    decltype(rows) mixed;
    for (int r = 0; r < kSide / 2; ++r) {
      mixed[2 * r] = hn::InterleaveLower(d, rows[r], rows[r + kSide / 2]);
      mixed[2 * r + 1] = hn::InterleaveUpper(d, rows[r], rows[r + kSide / 2]);
    }
    std::copy_n(mixed, kSide, rows);
  }
  for (int r = 0; r < kSide; ++r)
    hn::StoreU(rows[r], d, reinterpret_cast<Word*>(to + r * to_stride));
}

// In strips of a cache line, so that both sides use whole lines. The last squares overlap others.
template <int kBytes>
void Transpose(const char* from, Index from_stride, int m, int n, char* to, Index to_stride) {
  constexpr int kSide = 16 / kBytes;
  const bool by_squares = std::min(m, n) >= kSide;
  const int step = by_squares ? kSide : 1;
  for (int top = 0; top < m; top += 4 * kSide) {
    for (int next_j = 0; next_j < n; next_j += step) {
      for (int next_i = top; next_i < std::min(m, top + 4 * kSide); next_i += step) {
        const Index i = std::min(next_i, m - step);
        const Index j = std::min(next_j, n - step);
        const char* const source = from + (i * from_stride + j) * kBytes;
        char* const target = to + (j * to_stride + i) * kBytes;
        by_squares
            ? TransposeSquare<kBytes>(source, from_stride * kBytes, target, to_stride * kBytes)
            : void(std::memcpy(target, source, kBytes));
      }
    }
  }
}

inline auto SelectTranspose(int element_bytes) {
  return element_bytes == 4 ? Transpose<4> : (element_bytes == 8 ? Transpose<8> : Transpose<16>);
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
T LargestIn(const T* matrix, const Trapezoid& part) {
  HWY_EXPORT_T(Targets, Largest<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(matrix, part);
}

template float LargestIn(const float*, const Trapezoid&);
template double LargestIn(const double*, const Trapezoid&);

HWY_EXPORT(SelectTranspose);

void TransposeMatrix(const void* from, Index from_stride, int m, int n, int element_bytes, void* to,
                     Index to_stride) {
  HWY_DYNAMIC_DISPATCH(SelectTranspose)(element_bytes)(static_cast<const char*>(from), from_stride,
                                                       m, n, static_cast<char*>(to), to_stride);
}

}  // namespace cofactor::cpu
#endif
