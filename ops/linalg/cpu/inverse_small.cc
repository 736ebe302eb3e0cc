// The small tier for a real Inverse: blocked Gauss-Jordan on one matrix at a time, with its columns
// as vectors. Compiled once for each of Highway's targets.
#include "cofactor/ops/linalg/cpu/inverse_small.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/cpu/inverse_small.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/linalg/cpu/interleave-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Rows are never moved. Each knows the position that swaps would have taken it to, so the pivots
// are those of the other tiers. Column k, once spent, takes that of the identity on which the same
// steps are carried out, and rows are divided by their pivots only at the end.
template <class T>
class BlockedInverse {
 public:
  static void Run(const LuProblem& p, Index begin, Index end, std::byte* workspace) {
    const BlockedInverse inverse(p.n, reinterpret_cast<V*>(workspace));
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
  static constexpr int kPanel = cpu::kInversePanel;

  // A strip is kLanes rows, and has a vector for each column.
  BlockedInverse(int n, V* memory)
      : n_(n),
        strips_((n + kLanes - 1) / kLanes),
        a_{memory, (n + kPanel - 1) / kPanel * kPanel + 1},
        positions_(&a_(strips_, 0)),
        pivots_(positions_ + strips_),
        spare_(pivots_ + strips_),
        staging_(reinterpret_cast<T*>(spare_ + n)),
        pivot_rows_(staging_ + Index{n} * kLanes),
        row_at_(reinterpret_cast<int*>(pivot_rows_ + Index{n} * kPanel)) {}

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
    for (int first = 0; first < n_; first += kPanel) {
      const int last = std::min(n_, first + kPanel);
      for (int k = first; k < last; ++k) {
        if (!StepInPanel(first, k)) return k + 1;
      }
      ApplyPanel(first, last);
      for (int k = first; k < last; ++k) At(row_at_[k], k) += 1;
    }
    return 0;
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

  // Until the panel has been applied, its spent columns lack the 1 of the identity. Returns whether
  // the pivot is not zero.
  bool StepInPanel(int first, int k) const {
    const int position = ChoosePivot(k);
    std::swap(row_at_[k], row_at_[position]);
    const int row = row_at_[k];
    const T pivot = At(row, k);
    if (pivot == 0) return false;
    LaneAt(pivots_, 1, row) = pivot;
    V in_pivot_row[kPanel];
    for (int j = 0; j < kPanel; ++j) in_pivot_row[j] = hn::Set(D(), At(row, first + j));
    for (int strip = 0; strip < strips_; ++strip) {
      const V own = positions_[strip];
      const auto is_pivot_row = own == Splat<V>(position);
      positions_[strip] = hn::IfThenElse(
          is_pivot_row, Splat<V>(k), hn::IfThenElse(own == Splat<V>(k), Splat<V>(position), own));
      V* const panel = &a_(strip, first);
      const V factors = hn::IfThenZeroElse(is_pivot_row, panel[k - first] / hn::Set(D(), -pivot));
      for (int j = 0; j < kPanel; ++j) panel[j] = hn::MulAdd(factors, in_pivot_row[j], panel[j]);
      panel[k - first] = factors;
    }
    return true;
  }

  // Each other column gains the panel times its own elements in the panel's pivot rows.
  void ApplyPanel(int first, int last) const {
    for (int k = 0; k < kPanel; ++k) {
      const T* const row = &At(row_at_[std::min(first + k, last - 1)], 0);
      for (int j = 0; j < n_; ++j) pivot_rows_[j * kPanel + k] = row[j * kLanes];
    }
    constexpr int kStripsAtOnce = HWY_MAX_BYTES == 64 ? 2 : 1;
    int strip = 0;
    for (; strip + kStripsAtOnce <= strips_; strip += kStripsAtOnce)
      ApplyToStrips<kStripsAtOnce>(strip, first, last);
    if (strip < strips_) ApplyToStrips<1>(strip, first, last);
  }

  template <int kStrips>
  COFACTOR_PORTABLE void ApplyToStrips(int strip, int first, int last) const {
    const View<V> a = {&a_(strip, 0), a_.row_stride};
    const T* const pivot_rows = pivot_rows_;
    V panel[kStrips][kPanel];
    for (int s = 0; s < kStrips; ++s) {
      for (int k = 0; k < kPanel; ++k) panel[s][k] = a(s, first + k);
    }
    for (int j = first > 0 ? 0 : last, n = n_; j < n; j = j + 1 == first ? last : j + 1) {
      V sums[kStrips];
      for (int s = 0; s < kStrips; ++s) sums[s] = a(s, j);
      for (int k = 0; k < kPanel; ++k) {
        const V weight = hn::Set(D(), pivot_rows[j * kPanel + k]);
        for (int s = 0; s < kStrips; ++s) sums[s] = hn::MulAdd(panel[s][k], weight, sums[s]);
      }
      for (int s = 0; s < kStrips; ++s) a(s, j) = sums[s];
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
cpu::BatchRange<LuProblem> SelectSmallInverse() {
  return BlockedInverse<T>::Run;
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
cpu::BatchRange<LuProblem> cpu::SmallInverse() {
  HWY_EXPORT_T(Targets, SelectSmallInverse<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)();
}

template cpu::BatchRange<LuProblem> cpu::SmallInverse<float>();
template cpu::BatchRange<LuProblem> cpu::SmallInverse<double>();

}  // namespace cofactor
#endif
