// The small tier: one matrix at a time, with its columns and the rows of B as vectors. Compiled
// once for each of Highway's targets.
#include "cofactor/ops/linalg/cpu/lu_tiers.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/cpu/lu_small.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/linalg/cpu/lu_engine-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <class T>
struct Vectors {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int kLanes = sizeof(V) / sizeof(T);
  static constexpr bool kSkipsNoZeros = true;

  static void Factor(View<T> a, int m, int n, int* pivots) {
    ClearPadding(a, m, n);
    for (int k = 0; k < std::min(m, n); ++k) {
      const int row = FindPivot(&a(0, k), m, k);
      pivots[k] = row + 1;
      for (int j = 0; j < n; ++j) std::swap(a(k, j), a(row, j));
      if (a(k, k) == 0) continue;
      int top = (k + 1) / kLanes * kLanes;
      for (; top + kLanes < m; top += 2 * kLanes) Eliminate<2>(a, n, k, top);
      if (top < m) Eliminate<1>(a, n, k, top);
    }
  }

  // Each column takes out those before it. What this leaves above the diagonal is never read.
  static void Cholesky(View<T> a, int n) {
    ClearPadding(a, n, n);
    const D d;
    for (int k = 0; k < n; ++k) {
      const int first = k / kLanes * kLanes;
      int top = first;
      for (; top + 3 * kLanes < n; top += 4 * kLanes) SubtractEarlierColumns<4>(a, k, top);
      for (; top < n; top += kLanes) SubtractEarlierColumns<1>(a, k, top);
      if (!(a(k, k) > 0)) return;
      const V root = hn::Set(d, Sqrt(a(k, k)));
      for (top = first; top < n; top += kLanes)
        hn::Store(hn::Load(d, &a(top, k)) / root, d, &a(top, k));
    }
  }

  static void Substitute(View<T> a, int n, Triangle triangle, View<T> x, int k) {
    constexpr int kTileRows = 8;
    View<T> t = triangle.transposed ? a.Transposed() : a;
    if (k == 1)
      return SubstituteOne(t, n, triangle.upper != triangle.transposed, triangle.unit_diagonal, x);
    ClearPadding(x.Transposed(), k, n);
    if (triangle.upper != triangle.transposed) {
      // Read backwards, an upper triangle is a lower one.
      t = {&t(n - 1, n - 1), -t.row_stride, -t.column_stride};
      x = {&x(n - 1, 0), -x.row_stride};
    }
    for (int left = 0; left < k; left += kLanes) {
      int top = 0;
      for (; top + kTileRows <= n; top += kTileRows)
        SolveRows<kTileRows>(t, triangle.unit_diagonal, x.From(left), top);
      for (; top < n; ++top) SolveRows<1>(t, triangle.unit_diagonal, x.From(left), top);
    }
  }

 private:
  // What is stale there could be subnormal, which is slow.
  static void ClearPadding(View<T> a, int m, int n) {
    for (int j = 0; j < n; ++j) std::fill(&a(m, j), &a(0, j + 1), T{0});
  }

  template <int kVectors>
  static COFACTOR_PORTABLE void SubtractEarlierColumns(View<T> a, int k, int top) {
    const D d;
    V rest[kVectors];
    for (int v = 0; v < kVectors; ++v) rest[v] = hn::Load(d, &a(top + v * kLanes, k));
    for (int j = 0; j < k; ++j) {
      const V in_row_k = hn::Set(d, a(k, j));
      for (int v = 0; v < kVectors; ++v)
        rest[v] = hn::NegMulAdd(hn::Load(d, &a(top + v * kLanes, j)), in_row_k, rest[v]);
    }
    for (int v = 0; v < kVectors; ++v) hn::Store(rest[v], d, &a(top + v * kLanes, k));
  }

  static int FindPivot(const T* column, int m, int k) {
    int row = k;
    T largest = Abs(column[k]);
    for (int i = k + 1; i < m; ++i) {
      const T magnitude = Abs(column[i]);
      row = magnitude > largest ? i : row;
      largest = std::max(largest, magnitude);
    }
    return row;
  }

  // Step k for the rows [top, top + kVectors·kLanes), less those down to the pivot's.
  template <int kVectors>
  static COFACTOR_PORTABLE void Eliminate(View<T> a, int n, int k, int top) {
    const D d;
    const V pivot = hn::Set(d, a(k, k));
    V multipliers[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      T* const at = &a(top + v * kLanes, k);
      const V entries = hn::Load(d, at);
      const auto below = hn::Iota(d, static_cast<T>(top + v * kLanes)) > Splat<V>(k);
      multipliers[v] = hn::IfThenElseZero(below, entries / pivot);
      hn::Store(hn::IfThenElse(below, multipliers[v], entries), d, at);
    }
    for (int j = k + 1; j < n; ++j) {
      const V in_pivot_row = hn::Set(d, a(k, j));
      for (int v = 0; v < kVectors; ++v) {
        T* const at = &a(top + v * kLanes, j);
        hn::Store(hn::NegMulAdd(multipliers[v], in_pivot_row, hn::Load(d, at)), d, at);
      }
    }
  }

  // For one right-hand side the vectors run along t, whichever way it is stored. Each block of rows
  // takes out the elements that are known, and then its own triangle is solved.
  static void SubstituteOne(View<T> t, int n, bool upper, bool unit_diagonal, View<T> rhs) {
    constexpr int kRows = 8;
    T x[cpu::kMaxSmallOrder];
    for (int done = 0; done < n; done += kRows) {
      const int rows = std::min(kRows, n - done);
      const int top = upper ? n - done - rows : done;
      const int known = upper ? n - done : 0;
      T sums[kRows];
      t.column_stride == 1 ? DotRows(t.From(known), top, rows, x + known, done, sums)
                           : AddColumns(t.From(known), top, rows, x + known, done, sums);
      for (int step = 0; step < rows; ++step) {
        const int i = top + (upper ? rows - 1 - step : step);
        T rest = rhs(i, 0) - sums[i - top];
        for (int earlier = 0; earlier < step; ++earlier) {
          const int j = top + (upper ? rows - 1 - earlier : earlier);
          rest -= t(i, j) * x[j];
        }
        rhs(i, 0) = x[i] = unit_diagonal ? rest : rest / t(i, i);
      }
    }
  }

  // Both give sums[r] = Σ t(top + r, j)·x[j] over j < count, which is a multiple of 8.
  static COFACTOR_PORTABLE void DotRows(View<T> t, int top, int rows, const T* x, int count,
                                        T* sums) {
    const hn::CappedTag<T, 8> d;
    for (int r = 0; r < rows; ++r) {
      auto sum = hn::Zero(d);
      for (int j = 0; j < count; j += hn::Lanes(d))
        sum = hn::MulAdd(hn::LoadU(d, &t(top + r, j)), hn::LoadU(d, x + j), sum);
      sums[r] = hn::ReduceSum(d, sum);
    }
  }
  static COFACTOR_PORTABLE void AddColumns(View<T> t, int top, int rows, const T* x, int count,
                                           T* sums) {
    const hn::CappedTag<T, 8> d;
    for (int r = 0; r < rows; r += hn::Lanes(d)) {
      hn::Vec<decltype(d)> parts[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      for (int j = 0; j < count; j += 4) {
        for (int part = 0; part < 4; ++part) {
          parts[part] = hn::MulAdd(hn::LoadN(d, &t(top + r, j + part), rows - r),
                                   hn::Set(d, x[j + part]), parts[part]);
        }
      }
      hn::StoreU((parts[0] + parts[1]) + (parts[2] + parts[3]), d, sums + r);
    }
  }

  // Forward substitution for the rows [top, top + kRows) of one vector of columns, in registers.
  template <int kRows>
  static COFACTOR_PORTABLE void SolveRows(View<T> t, bool unit_diagonal, View<T> x, int top) {
    const D d;
    V rest[kRows];
    for (int r = 0; r < kRows; ++r) rest[r] = hn::Load(d, &x(top + r, 0));
    for (int j = 0; j < top; ++j) {
      const V solved = hn::Load(d, &x(j, 0));
      for (int r = 0; r < kRows; ++r)
        rest[r] = hn::NegMulAdd(hn::Set(d, t(top + r, j)), solved, rest[r]);
    }
    for (int r = 0; r < kRows; ++r) {
      for (int j = 0; j < r; ++j)
        rest[r] = hn::NegMulAdd(hn::Set(d, t(top + r, top + j)), rest[j], rest[r]);
      if (!unit_diagonal) rest[r] = rest[r] / hn::Set(d, t(top + r, top + r));
      hn::Store(rest[r], d, &x(top + r, 0));
    }
  }
};

template <class T>
cpu::LuRange SelectSmallLu(LuTask task) {
  return VisitTask(
      task, []<LuTask kTask>() -> cpu::LuRange { return SerialEngine<kTask, T, Vectors<T>>::Run; });
}

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#if HWY_ONCE
namespace cofactor {

template <class T>
cpu::LuRange cpu::SmallLu(LuTask task) {
  HWY_EXPORT_T(Targets, SelectSmallLu<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(task);
}

template cpu::LuRange cpu::SmallLu<float>(LuTask);
template cpu::LuRange cpu::SmallLu<double>(LuTask);

}  // namespace cofactor
#endif
