// A real Inverse of many matrices of middle order: Gauss-Jordan on a panel of columns at a time.
// Compiled once for each of Highway's targets.
//
// A panel is as wide as a vector. It is eliminated with a matrix in each lane, where no step waits
// for a pivot. The other columns keep their rows as vectors, where the steps of a panel are one
// product.
#include "cofactor/ops/linalg/elimination/cpu/inverse_panels.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/elimination/cpu/inverse_panels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/interleave-inl.h"
#include "cofactor/ops/linalg/elimination/lanes/elimination-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// Rows are never moved. Column k, once spent, takes that of the identity on which the same steps
// are carried out, less its 1. The steps of a panel, which then holds P, amount to adding P·(their
// pivot rows) to any other. The 1s and the division by the pivots wait for the end.
template <class T>
class PanelInverse {
 public:
  static void Run(const LuProblem& p, Index begin, Index end, std::byte* workspace) {
    const PanelInverse group(p.n, reinterpret_cast<V*>(workspace));
    const Index size = Index{p.n} * p.n;
    for (Index first = begin; first < end; first += kLanes) {
      const auto count = static_cast<int>(std::min<Index>(kLanes, end - first));
      const T* const given = static_cast<const T*>(p.a) + first * size;
      T* const result = static_cast<T*>(p.result) + first * size;
      bool finite[kLanes];
      for (int m = 0; m < kLanes; ++m)
        finite[m] = group.Load(given + std::min(m, count - 1) * size, m);
      const V info = group.Eliminate(given + count * size, result);
      for (int m = 0; m < count; ++m) {
        const int own = finite[m] ? static_cast<int>(hn::ExtractLane(info, m)) : kInfoNotFinite;
        T* const inverse = result + m * size;
        own == 0 ? group.Store(m, inverse) : std::fill(inverse, inverse + size, NotANumber<T>());
        p.SetInfo(first + m, own);
      }
    }
  }

 private:
  using D = hn::CappedTag<T, cpu::kInverseGroup<T>>;
  using Io = Interleaver<T, 1, D>;
  using V = Io::V;
  using DI = hn::RebindToSigned<D>;
  using VI = hn::Vec<DI>;
  static constexpr int kLanes = Io::kLanes;

  // Of the rows that have had no pivot, the first with the largest magnitude. Magnitudes are
  // ordered as their bits are, so NaN counts as largest.
  struct Pivot {
    static COFACTOR_PORTABLE Pivot None() { return {hn::Zero(DI()), hn::Zero(DI())}; }

    COFACTOR_PORTABLE void Consider(VI candidate, V element, VI mask) {
      const VI magnitude = hn::BitCast(DI(), element) & mask;
      row = hn::IfThenElse(magnitude > largest, candidate, row);
      largest = hn::Max(magnitude, largest);
    }

    VI row;
    VI largest;
  };

  PanelInverse(int n, V* memory)
      : n_(n),
        panels_((n + kLanes - 1) / kLanes),
        rows_(panels_ * kLanes + 1),
        matrices_(memory),
        lanes_(Rows(panels_, 0)),
        reciprocals_(lanes_ + rows_ * kLanes),
        pivot_rows_(reinterpret_cast<VI*>(reciprocals_ + rows_)),
        masks_(pivot_rows_ + rows_) {}

  // One panel of matrix m.
  V* Rows(int panel, int m) const { return matrices_ + (panel * kLanes + m) * rows_; }
  static T* Elements(V* vectors) { return reinterpret_cast<T*>(vectors); }
  Index PivotRow(int k, int m) const {
    return reinterpret_cast<hn::TFromD<DI>*>(pivot_rows_ + k)[m];
  }

  // Returns whether every element is finite.
  bool Load(const T* matrix, int m) const {
    V zero_if_finite = Splat<V>(0);
    for (int panel = 0; panel < panels_; ++panel) {
      V* const rows = Rows(panel, m);
      const int width = std::min(kLanes, n_ - panel * kLanes);
      const auto exists = hn::FirstN(D(), width);
      const T* from = matrix + panel * kLanes;
      // A whole vector is quicker to load, and in all but the last row it stays inside the matrix.
      for (int i = 0; i < n_; ++i, from += n_) {
        const V x = rows[i] = i + 1 < n_ || width == kLanes
                                  ? hn::IfThenElseZero(exists, hn::LoadU(D(), from))
                                  : hn::LoadN(D(), from, width);
        zero_if_finite = hn::Or(zero_if_finite, x - x);
      }
      for (int i = n_; i < rows_; ++i) rows[i] = Splat<V>(0);
    }
    return !AnyLane(hn::IsNaN(zero_if_finite));
  }

  // Returns `info`. Meanwhile it fetches the next group, and the memory for the results.
  V Eliminate(const T* next, T* results) const {
    for (int i = 0; i < rows_; ++i) {
      masks_[i] = hn::Set(DI(), hwy::LimitsMax<hn::TFromD<DI>>());
      pivot_rows_[i] = hn::Set(DI(), i);
      reciprocals_[i] = Splat<V>(1);
    }
    V info = Splat<V>(0);
    for (int panel = 0; panel < panels_; ++panel) {
      Io::Load(Elements(Rows(panel, 0)), rows_ * kLanes, lanes_);
      Pivot pivot = Pivot::None();
      for (int i = 0; i < n_; ++i) pivot.Consider(hn::Set(DI(), i), lanes_[i * kLanes], masks_[i]);
      HWY_UNROLL(8)
      for (int c = 0; c < kLanes; ++c) {
        const int k = panel * kLanes + c;
        if (k >= n_) break;
        info = NoteZeroPivot(info, hn::BitCast(D(), pivot.largest), k);
        pivot_rows_[k] = pivot.row;
        pivot = Step(k, c, next + k * n_ * kLanes, results + k * n_ * kLanes);
      }
      Io::Store(lanes_, rows_ * kLanes, Elements(Rows(panel, 0)));
      for (int m = 0; m < kLanes; ++m) {
        for (int other = 0; other < panels_; ++other) {
          if (other != panel) Apply(panel, m, Rows(other, m));
        }
      }
    }
    // From here on they lie matrix by matrix.
    Io::Store(reciprocals_, rows_, Elements(lanes_));
    std::copy_n(lanes_, rows_, reciprocals_);
    return info;
  }

  // Eliminates column k, the panel's c-th, and finds the pivot of the next. It also fetches a
  // vector for each row from `ahead` and from `results`.
  COFACTOR_PORTABLE Pivot Step(int k, int c, const T* ahead, const T* results) const {
    const VI chosen = pivot_rows_[k];
    V in_pivot_row[kLanes];
    GetRows(chosen, in_pivot_row);
    const V pivot = in_pivot_row[c];
    reciprocals_[k] = Splat<V>(1) / pivot;
    const V negated = Neg(pivot);
    Pivot next = Pivot::None();
    VI index = hn::Zero(DI());
    for (Index i = 0; i < n_; ++i) {
      __builtin_prefetch(ahead + i * kLanes, 0, 2);
      __builtin_prefetch(results + i * kLanes, 0, 2);
      V* const row = lanes_ + i * kLanes;
      const auto is_pivot_row = index == chosen;
      const V factor = hn::IfThenZeroElse(hn::RebindMask(D(), is_pivot_row), row[c] / negated);
      HWY_UNROLL(8)
      for (int j = 0; j < kLanes; ++j) row[j] = hn::MulAdd(factor, in_pivot_row[j], row[j]);
      row[c] = factor;
      const VI own = masks_[i] = hn::IfThenZeroElse(is_pivot_row, masks_[i]);
      next.Consider(index, row[(c + 1) % kLanes], own);
      index = index + hn::Set(DI(), 1);
    }
    return next;
  }

  // Each lane's own row of the panel. Gathers are no faster than selects, and on some processors
  // far slower.
  COFACTOR_PORTABLE void GetRows(VI chosen, V* elements) const {
    HWY_UNROLL(8)
    for (int j = 0; j < kLanes; ++j) elements[j] = lanes_[j];
    VI index = hn::Zero(DI());
    for (Index i = 1; i < n_; ++i) {
      index = index + hn::Set(DI(), 1);
      const auto is_chosen = hn::RebindMask(D(), index == chosen);
      HWY_UNROLL(8)
      for (int j = 0; j < kLanes; ++j)
        elements[j] = hn::IfThenElse(is_chosen, lanes_[i * kLanes + j], elements[j]);
    }
  }

  // Carries out the steps of a panel on the rows of another.
  COFACTOR_PORTABLE void Apply(int panel, int m, V* rows) const {
    V in_pivot_rows[kLanes];
    HWY_UNROLL(8)
    for (int c = 0; c < kLanes; ++c) in_pivot_rows[c] = rows[PivotRow(panel * kLanes + c, m)];
    constexpr int kRows = std::min(kLanes, 4);
    const T* weights = Elements(Rows(panel, m));
    for (const V* const end = rows + n_; rows < end; rows += kRows, weights += kRows * kLanes) {
      V sums[kRows];
      HWY_UNROLL(4)
      for (int i = 0; i < kRows; ++i) sums[i] = rows[i];
      HWY_UNROLL(8)
      for (int c = 0; c < kLanes; ++c) {
        HWY_UNROLL(4)
        for (int i = 0; i < kRows; ++i)
          sums[i] = hn::MulAdd(hn::Set(D(), weights[i * kLanes + c]), in_pivot_rows[c], sums[i]);
      }
      HWY_UNROLL(4)
      for (int i = 0; i < kRows; ++i) rows[i] = sums[i];
    }
  }

  // Element (k, PivotRow(j)) of the inverse lies at (PivotRow(k), j). The columns find their places
  // as vectors, between two transpositions.
  void Store(int m, T* inverse) const {
    for (int top = 0; top < n_; top += kLanes) {
      const V reciprocals = hn::LoadU(D(), Elements(reciprocals_) + (m * rows_ + top));
      for (int panel = 0; panel < panels_; ++panel) {
        V rows[kLanes];
        HWY_UNROLL(8)
        for (int i = 0; i < kLanes; ++i) {
          rows[i] = Rows(panel, m)[PivotRow(top + i, m)];
          if (top == panel * kLanes)
            rows[i] = rows[i] + hn::IfThenElseZero(hn::Iota(D(), 0) == Splat<V>(i), Splat<V>(1));
        }
        V columns[kLanes];
        Io::Load(Elements(rows), kLanes, columns);
        HWY_UNROLL(8)
        for (int c = 0; c < kLanes; ++c)
          lanes_[PivotRow(panel * kLanes + c, m)] = columns[c] * reciprocals;
      }
      Io::StoreFirst(std::min(kLanes, n_ - top), lanes_, n_, Elements(lanes_ + rows_),
                     inverse + top * n_);
    }
  }

  int n_;
  int panels_;
  int rows_;  // with padding, and odd so that the matrices lie in different sets of the cache
  V* matrices_;
  V* lanes_;  // the panel that is being eliminated; later, scratch
  V* reciprocals_;
  VI* pivot_rows_;
  VI* masks_;  // take the magnitude in a row, or 0 once it has had a pivot
};

}  // namespace cofactor::COFACTOR_LANES

namespace cofactor::cpu::HWY_NAMESPACE {

template <class T>
LuRange SelectPanelInverse() {
  return cofactor::COFACTOR_LANES::PanelInverse<T>::Run;
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
cpu::LuRange cpu::InverseInPanels() {
  HWY_EXPORT_T(Targets, SelectPanelInverse<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)();
}

template cpu::LuRange cpu::InverseInPanels<float>();
template cpu::LuRange cpu::InverseInPanels<double>();

}  // namespace cofactor
#endif
