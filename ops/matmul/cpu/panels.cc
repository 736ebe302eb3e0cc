// A panel of B, two vectors wide, stays in the first-level cache while the rows of A pass it.
// Compiled once for each of Highway's targets.
#include <algorithm>

#include "cofactor/ops/matmul/cpu/loops.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/matmul/cpu/panels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/cache_control.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

// Asks for a block of B a line of the cache at a time, along its rows, which is how memory is
// fastest.
struct Lookahead {
  static constexpr Index kLineBytes = 64;

  template <class T>
  static Lookahead Of(const T* first, Index rows, Index columns, Index pitch) {
    const Index length = (columns * Index{sizeof(T)} + kLineBytes - 1) / kLineBytes * kLineBytes;
    const auto start = reinterpret_cast<uintptr_t>(first);
    return {start, start + length, length, pitch * Index{sizeof(T)}, rows * length / kLineBytes};
  }

  HWY_INLINE void AskForLine() {
    constexpr int kSecondLevel = 2;
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, kSecondLevel);
    next += kLineBytes;
    if (next == end_of_row) next = (end_of_row += pitch) - length;
  }

  uintptr_t next;
  uintptr_t end_of_row;
  Index length;  // in bytes, as the pitch is
  Index pitch;
  Index lines;  // that are left
};

template <class T>
struct Panel {
  using D = hn::ScalableTag<T>;
  static constexpr Index kLanes = sizeof(hn::Vec<D>) / sizeof(T);
  static constexpr Index kColumns = 2 * kLanes;
  static constexpr Index kMaxDepth = (16 << 10) / (kColumns * sizeof(T));
  static constexpr int kRowsAtOnce = sizeof(hn::Vec<D>) == 64 ? 8 : 6;

  // Takes `depth` rows of B, which start at `b`.
  void Pack(const MatMulShape& s, const T* b) {
    if (width < kColumns) std::fill_n(rows, depth * kColumns, T{0});
    if (s.transpose_b) {
      for (Index j = 0; j < width; ++j) {
        for (Index l = 0; l < depth; ++l) rows[l * kColumns + j] = b[j * s.k + l];
      }
      return;
    }
    for (Index l = 0; l < depth; ++l) {
      for (Index j = 0; j < width; j += kLanes)
        hn::Store(LoadUpTo(D(), b + l * s.n + j, width - j), D(), rows + l * kColumns + j);
    }
  }

  // Multiplies `count` rows of A by the first kVectors of the panel, and stores that in C or adds
  // it there. Two blocks of four rows are faster than six and two.
  template <int kVectors, int kRows = kRowsAtOnce>
  void Multiply(const MatMulShape& s, const T* a, T* c, Index count, bool adds) {
    const Index down = s.transpose_a ? 1 : s.k;
    const Index across = s.transpose_a ? s.m : 1;
    const Index n = s.n;
    for (; count >= kRows && (kRows != 6 || count != 8);
         count -= kRows, a += kRows * down, c += kRows * n) {
      hn::Vec<D> sums[kRows][kVectors];
      for (int r = 0; r < kRows; ++r) {
        for (auto& sum : sums[r]) sum = hn::Zero(D());
        hwy::Prefetch(c + r * n);
      }
      const T* column = a;
      const T* row = rows;
      const auto add_row = [&]() HWY_ATTR {
        for (int r = 0; r < kRows; ++r) {
          const auto factor = hn::Set(D(), column[r * down]);
          for (int v = 0; v < kVectors; ++v)
            sums[r][v] = hn::MulAdd(factor, hn::Load(D(), row + v * kLanes), sums[r][v]);
        }
        row += kColumns;
        column += across;
      };
      // Asking for all lines at once would stall the arithmetic.
      const Index asked = std::min({lines_for_each_pass, ahead.lines, depth});
      Lookahead own = ahead;
      for (Index i = 0; i < asked; ++i) {
        own.AskForLine();
        add_row();
      }
      own.lines -= asked;
      ahead = own;
      HWY_UNROLL(4)
      while (row < rows + depth * kColumns) add_row();
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        for (int v = 0; v < kVectors; ++v)
          Put(sums[r][v], c + r * n + v * kLanes, width - v * kLanes, adds);
      }
    }
    if constexpr (kRows > 1) Multiply<kVectors, (kRows > 2 ? kRows - 2 : 1)>(s, a, c, count, adds);
  }

  static HWY_INLINE void Put(hn::Vec<D> sum, T* to, Index count, bool adds) {
    StoreUpTo(adds ? hn::Add(sum, LoadUpTo(D(), to, count)) : sum, D(), to, count);
  }

  HWY_ALIGN T rows[kMaxDepth * kColumns];
  Index width;
  Index depth;
  Lookahead ahead;
  Index lines_for_each_pass;
};

template <class T>
void MultiplyBlock(const MatMulShape& s, const T* a, const T* b, T* c, Index top, Index left,
                   Index right) {
  Panel<T> panel;
  const Index count = std::min(kRowsInBlock, s.m - top);
  // Few rows leave time to fetch only a shallow panel.
  const Index depth =
      s.transpose_b ? panel.kMaxDepth
                    : std::min(panel.kMaxDepth, std::max<Index>(count / panel.kRowsAtOnce, 2) * 32);
  for (Index l = 0; l < s.k; l += depth) {
    panel.depth = std::min(depth, s.k - l);
    const T* const from = a + (s.transpose_a ? l * s.m + top : top * s.k + l);
    // The next rows of B arrive meanwhile, or after the last those of the next block.
    const bool is_last = l + depth >= s.k;
    const Index next_row = is_last ? 0 : l + depth;
    const Index next_column = is_last ? right : left;
    panel.ahead = Lookahead::Of(b + next_row * s.n + next_column,
                                s.transpose_b ? 0 : std::min(depth, s.k - next_row),
                                std::min(right - left, s.n - next_column), s.n);
    const Index passes =
        ((right - left - 1) / panel.kColumns + 1) * ((count - 1) / panel.kRowsAtOnce + 1);
    panel.lines_for_each_pass = panel.ahead.lines / passes + 1;
    for (Index j = left; j < right; j += panel.kColumns) {
      panel.width = std::min(panel.kColumns, s.n - j);
      panel.Pack(s, b + (s.transpose_b ? j * s.k + l : l * s.n + j));
      T* const to = c + top * s.n + j;
      panel.width > panel.kLanes ? panel.template Multiply<2>(s, from, to, count, l > 0)
                                 : panel.template Multiply<1, 8>(s, from, to, count, l > 0);
    }
  }
}

template <class T>
PanelProduct<T> SelectPanelProduct() {
  return {Panel<T>::kColumns, MultiplyBlock<T>};
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
PanelProduct<T> PanelProduct<T>::Best() {
  HWY_EXPORT_T(Targets, SelectPanelProduct<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)();
}

template struct PanelProduct<float>;
template struct PanelProduct<double>;

}  // namespace cofactor::cpu
#endif
