// A real Inverse of any larger order: blocked Gauss-Jordan on one matrix at a time, with its
// columns as vectors. Compiled once for each of Highway's targets.
#include "cofactor/ops/linalg/elimination/cpu/inverse_blocked.h"

#include "cofactor/runtime/cpu/thread_pool.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/elimination/cpu/inverse_blocked.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/interleave-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Rows are never moved. Each knows the position that swaps would have taken it to, so the pivots
// are those of the other tiers. Column k, once spent, takes that of the identity on which the same
// steps are carried out, less its 1. The steps of some columns, which then hold P, amount to adding
// P·(their pivot rows) to any other. The 1s and the division by the pivots wait for the end.
template <class T>
class GaussJordan {
 public:
  static void Run(const LuProblem& p, Index begin, Index end, std::byte* workspace, int threads) {
    const GaussJordan inverse(p.n, reinterpret_cast<V*>(workspace), threads);
    const Index size = Index{p.n} * p.n;
    for (Index item = begin; item < end; ++item) {
      T* const result = static_cast<T*>(p.result) + item * size;
      const int info = inverse.Load(static_cast<const T*>(p.a) + item * size) ? inverse.Eliminate()
                                                                              : kInfoNotFinite;
      info == 0 ? inverse.Store(result) : std::fill(result, result + size, NotANumber<T>());
      p.SetInfo(item, info);
    }
  }

 private:
  using Io = Interleaver<T>;
  using D = Io::D;
  using V = Io::V;
  static constexpr int kLanes = Io::kLanes;
  static constexpr int kLeaf = cpu::kInverseLeaf;

  struct Range {
    int size() const { return end - begin; }
    int begin, end;
  };

  // A strip is kLanes rows, and has a vector for each column.
  GaussJordan(int n, V* memory, int threads)
      : n_(n),
        threads_(threads),
        columns_((n + kLeaf - 1) / kLeaf * kLeaf),
        strips_((n + kLanes - 1) / kLanes),
        a_{memory, columns_ + 1},
        positions_(&a_(strips_, 0)),
        pivots_(positions_ + strips_),
        spare_(pivots_ + strips_),
        staging_(reinterpret_cast<T*>(spare_ + n)),
        pivot_rows_(staging_ + Index{n} * kLanes),
        row_at_(reinterpret_cast<int*>(pivot_rows_ +
                                       Index{columns_} * std::min(columns_, cpu::kInversePanel))) {}

  static T& LaneAt(V* vectors, Index stride, unsigned row) {
    return reinterpret_cast<T*>(vectors + row / kLanes * stride)[row % kLanes];
  }
  T& At(int row, int column) const { return LaneAt(&a_(0, column), a_.row_stride, row); }

  // Returns whether every element is finite.
  bool Load(const T* matrix) const {
    V zero_if_finite = Splat<V>(0);
    for (int strip = 0; strip < strips_; ++strip) {
      const int rows = std::min(kLanes, n_ - strip * kLanes);
      const T* const first = matrix + Index{strip} * kLanes * n_;
      if (rows < kLanes) std::fill(std::copy_n(first, rows * n_, staging_), pivot_rows_, T{0});
      Io::Load(rows < kLanes ? staging_ : first, n_, &a_(strip, 0));
      for (int j = 0; j < n_; ++j)
        zero_if_finite = hn::Or(zero_if_finite, a_(strip, j) - a_(strip, j));
      std::fill(&a_(strip, n_), &a_(strip + 1, 0), Splat<V>(0));
      const V rows_of_strip = hn::Iota(D(), static_cast<T>(strip * kLanes));
      positions_[strip] = hn::IfThenElse(rows_of_strip < Splat<V>(n_), rows_of_strip, Splat<V>(-1));
      pivots_[strip] = Splat<V>(1);
    }
    for (int i = 0; i < n_; ++i) row_at_[i] = i;
    return !AnyLane(hn::IsNaN(zero_if_finite));
  }

  // Returns `info`.
  int Eliminate() const {
    for (int first = 0; first < columns_; first += cpu::kInversePanel) {
      const Range panel = {first, std::min(columns_, first + cpu::kInversePanel)};
      if (const int info = EliminateIn(panel); info != 0) return info;
      const int others = (columns_ - panel.size()) / kLeaf;
      ParallelFor(
          threads_, threads_, Index{others} * strips_ * panel.size() * kLeaf / threads_,
          [&](Index begin, Index end, int /*worker*/) HWY_ATTR {
            const auto share = [&](Index i) {
              return static_cast<int>(others * i / threads_) * kLeaf;
            };
            Apply(panel, {share(begin), std::min(share(end), first)});
            Apply(panel, {std::max(share(begin), first) + panel.size(), share(end) + panel.size()});
          });
    }
    for (int k = 0; k < n_; ++k) At(row_at_[k], k) += 1;
    return 0;
  }

  // The steps of some columns, applied to those alone. Returns `info`.
  int EliminateIn(Range columns) const {
    if (columns.size() == kLeaf) {
      for (int k = columns.begin; k < std::min(n_, columns.end); ++k) {
        if (!StepInLeaf(columns.begin, k)) return k + 1;
      }
      return 0;
    }
    const int middle = columns.begin + columns.size() / (2 * kLeaf) * kLeaf;
    for (Range half = {columns.begin, middle}, other = {middle, columns.end};;
         std::swap(half, other)) {
      if (const int info = EliminateIn(half); info != 0) return info;
      Apply(half, other);
      if (half.end == columns.end) return 0;
    }
  }

  // The position of the first row, from k on, with the largest magnitude in column k. NaN counts as
  // largest, so there always is one.
  int ChoosePivot(int k) const {
    const auto magnitudes = [&](int strip) HWY_ATTR {
      return hn::IfThenElse(positions_[strip] < Splat<V>(k), Splat<V>(-1), hn::Abs(a_(strip, k)));
    };
    V largest = Splat<V>(0);
    for (int strip = 0; strip < strips_; ++strip) largest = Larger(magnitudes(strip), largest);
    largest = hn::MaxOfLanes(D(), largest);
    V earliest = Splat<V>(n_);
    for (int strip = 0; strip < strips_; ++strip)
      earliest = hn::IfThenElse(magnitudes(strip) < largest, earliest,
                                hn::Min(earliest, positions_[strip]));
    return static_cast<int>(hn::ReduceMin(D(), earliest));
  }

  // Returns whether the pivot is not zero.
  bool StepInLeaf(int first, int k) const {
    const int position = ChoosePivot(k);
    std::swap(row_at_[k], row_at_[position]);
    const int row = row_at_[k];
    const T pivot = At(row, k);
    if (pivot == 0) return false;
    LaneAt(pivots_, 1, row) = pivot;
    V in_pivot_row[kLeaf];
    for (int j = 0; j < kLeaf; ++j) in_pivot_row[j] = hn::Set(D(), At(row, first + j));
    for (int strip = 0; strip < strips_; ++strip) {
      const V own = positions_[strip];
      const auto is_pivot_row = own == Splat<V>(position);
      positions_[strip] = hn::IfThenElse(
          is_pivot_row, Splat<V>(k), hn::IfThenElse(own == Splat<V>(k), Splat<V>(position), own));
      V* const leaf = &a_(strip, first);
      const V factors = hn::IfThenZeroElse(is_pivot_row, leaf[k - first] / hn::Set(D(), -pivot));
      for (int j = 0; j < kLeaf; ++j) leaf[j] = hn::MulAdd(factors, in_pivot_row[j], leaf[j]);
      leaf[k - first] = factors;
    }
    return true;
  }

  // Carries out the steps of the columns `spent` on `others`.
  void Apply(Range spent, Range others) const {
    constexpr int kColumnsInCache = 512;
    spent.end = std::min(spent.end, n_);
    for (int left = others.begin; left < others.end; left += kColumnsInCache) {
      const Range part = {left, std::min(others.end, left + kColumnsInCache)};
      for (int k = 0; k < spent.size(); ++k) {
        const T* const row = &At(row_at_[spent.begin + k], 0);
        for (int j = part.begin; j < part.end; j += kLeaf) {
          T* const packed = pivot_rows_ + (j * spent.size() + k * kLeaf);
          for (int c = 0; c < kLeaf; ++c) packed[c] = row[(j + c) * kLanes];
        }
      }
      int strip = 0;
      for (; strip + 2 <= strips_; strip += 2) AddProducts<2>(strip, spent, part);
      if (strip < strips_) AddProducts<1>(strip, spent, part);
    }
  }

  template <int kStrips>
  COFACTOR_PORTABLE void AddProducts(int strip, Range spent, Range others) const {
    constexpr int kWidth = HWY_MAX_BYTES == 64 ? kLeaf : kLeaf / 2;
    const View<V> a = {&a_(strip, 0), a_.row_stride};
    for (int j = others.begin; j < others.end; j += kWidth) {
      const T* weights = pivot_rows_ + (j / kLeaf * kLeaf * spent.size() + j % kLeaf);
      V sums[kStrips][kWidth];
      for (int s = 0; s < kStrips; ++s) {
        for (int c = 0; c < kWidth; ++c) sums[s][c] = a(s, j + c);
      }
      for (int k = spent.begin; k < spent.end; ++k, weights += kLeaf) {
        for (int c = 0; c < kWidth; ++c) {
          const V weight = hn::Set(D(), weights[c]);
          for (int s = 0; s < kStrips; ++s) sums[s][c] = hn::MulAdd(a(s, k), weight, sums[s][c]);
        }
      }
      for (int s = 0; s < kStrips; ++s) {
        for (int c = 0; c < kWidth; ++c) a(s, j + c) = sums[s][c];
      }
    }
  }

  // Row i holds row position(i) of the inverse, and column j of that lies at position(j).
  void Store(T* result) const {
    for (int strip = 0; strip < strips_; ++strip) {
      const V reciprocals = Splat<V>(1) / pivots_[strip];
      for (int k = 0; k < n_; ++k) spare_[row_at_[k]] = a_(strip, k) * reciprocals;
      Io::Store(spare_, n_, staging_);
      for (int i = strip * kLanes; i < std::min(n_, (strip + 1) * kLanes); ++i)
        std::copy_n(staging_ + i % kLanes * n_, n_,
                    result + static_cast<Index>(LaneAt(positions_, 1, i)) * n_);
    }
  }

  int n_;
  int threads_;
  int columns_;  // with padding
  int strips_;
  View<V> a_;
  V* positions_;  // −1 for padding
  V* pivots_;
  V* spare_;
  T* staging_;
  T* pivot_rows_;
  int* row_at_;  // each position
};

template <class T>
cpu::InverseRange SelectBlockedInverse() {
  return GaussJordan<T>::Run;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
cpu::InverseRange cpu::BlockedInverse() {
  HWY_EXPORT_T(Targets, SelectBlockedInverse<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)();
}

template cpu::InverseRange cpu::BlockedInverse<float>();
template cpu::InverseRange cpu::BlockedInverse<double>();

}  // namespace cofactor
#endif
