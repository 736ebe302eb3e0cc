// The small tier: one matrix at a time, with its columns and the rows of B as vectors. Compiled
// once for each of Highway's targets.
#include "cofactor/ops/linalg/elimination/cpu/lu_tiers.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/linalg/elimination/cpu/lu_small.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/linalg/elimination/cpu/lu_engine-inl.h"
#include "cofactor/ops/linalg/elimination/cpu/substitution-inl.h"
// clang-format on

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <class T>
struct Vectors {
  static constexpr bool kSkipsNoZeros = true;

  // The columns right of a panel take all of its steps in one pass.
  static void Factor(View<T> a, int m, int n, int* pivots) {
    ClearPadding(a, m, n);
    const int steps = std::min(m, n);
    for (int left = 0; left < steps; left += kPanel) {
      const bool is_whole = left + kPanel <= steps;
      const int right = is_whole ? left + kPanel : n;
      for (int k = left; k < std::min(right, steps); ++k) {
        pivots[k] = FindMultipliers(a, m, n, k) + 1;
        Eliminate<1>(a, k, Start(k + 1), m, k + 1, right);
      }
      if (right == n) continue;
      const int below = Start(right + E::kCount - 1);
      for (int k = left; k < right; ++k) Eliminate<1>(a, k, Start(k + 1), below, right, n);
      Eliminate<kPanel>(a, left, below, m, right, n);
    }
  }

  // Each column takes out those before it. What this leaves above the diagonal is never read.
  static void Cholesky(View<T> a, int n) {
    ClearPadding(a, n, n);
    for (int k = 0; k < n; ++k) {
      int top = Start(k);
      for (; top + 3 * E::kCount < n; top += 4 * E::kCount) SubtractEarlierColumns<4>(a, k, top);
      for (; top < n; top += E::kCount) SubtractEarlierColumns<1>(a, k, top);
      if (!(Re(a(k, k)) > 0)) return;
      const RealOf<T> root = Sqrt(Re(a(k, k)));
      for (top = Start(k); top < n; top += E::kCount)
        E::Load(&a(top, k)).Over(root).Store(&a(top, k));
    }
  }

  static void Substitute(View<T> a, int n, Triangle triangle, View<T> x, int k) {
    const View<T> t = triangle.transposed ? a.Transposed() : a;
    const bool upper = triangle.upper != triangle.transposed;
    if (k == 1) {
      return upper ? OneColumn<T, true>::Solve(t, n, triangle.unit_diagonal, x)
                   : OneColumn<T, false>::Solve(t, n, triangle.unit_diagonal, x);
    }
    ClearPadding(x.Transposed(), k, n);
    ManyColumns<T>::Solve(t, n, upper, triangle.unit_diagonal, x, k);
  }

 private:
  using E = Elements<T>;
  static constexpr int kPanel = 4;

  // The first row of the vector that holds this one.
  static int Start(int row) { return row / E::kCount * E::kCount; }

  // What is stale there could be subnormal, which is slow.
  static void ClearPadding(View<T> a, int m, int n) {
    for (int j = 0; j < n; ++j) std::fill(&a(m, j), &a(0, j + 1), T{});
  }

  template <int kVectors>
  static COFACTOR_PORTABLE void SubtractEarlierColumns(View<T> a, int k, int top) {
    E rest[kVectors];
    for (int v = 0; v < kVectors; ++v) rest[v] = E::Load(&a(top + v * E::kCount, k));
    for (int j = 0; j < k; ++j) {
      for (int v = 0; v < kVectors; ++v)
        rest[v] = rest[v].Minus(Conj(a(k, j)), E::Load(&a(top + v * E::kCount, j)));
    }
    for (int v = 0; v < kVectors; ++v) rest[v].Store(&a(top + v * E::kCount, k));
  }

  // Swaps the pivot into row k, divides what is below by it, and returns the row that it was in.
  static COFACTOR_PORTABLE int FindMultipliers(View<T> a, int m, int n, int k) {
    const T* const column = &a(0, k);
    int row = k;
    RealOf<T> largest = SumOfParts(column[k]);
    for (int i = k + 1; i < m; ++i) {
      const RealOf<T> magnitude = SumOfParts(column[i]);
      row = magnitude > largest ? i : row;
      largest = std::max(largest, magnitude);
    }
    if (largest == 0) return row;
    const T pivot = column[row];
    for (int j = 0; j < n; ++j) std::swap(a(k, j), a(row, j));
    for (int top = Start(k + 1); top < m; top += E::kCount) {
      const E entries = E::Load(&a(top, k));
      entries.Over(pivot).Behind(entries, k + 1 - top).Store(&a(top, k));
    }
    return row;
  }

  // The steps from k on, for the rows [top, bottom) and the columns [left, right). Each step leaves
  // the rows down to its pivot's alone.
  template <int kSteps>
  static COFACTOR_PORTABLE void Eliminate(View<T> a, int k, int top, int bottom, int left,
                                          int right) {
    for (; top + E::kCount < bottom; top += 2 * E::kCount)
      EliminateIn<kSteps, 2>(a, k, top, left, right);
    if (top < bottom) EliminateIn<kSteps, 1>(a, k, top, left, right);
  }

  template <int kSteps, int kVectors>
  static COFACTOR_PORTABLE void EliminateIn(View<T> a, int k, int top, int left, int right) {
    E multipliers[kSteps][kVectors];
    for (int s = 0; s < kSteps; ++s) {
      for (int v = 0, row = top; v < kVectors; ++v, row += E::kCount)
        multipliers[s][v] = E::Load(&a(row, k + s)).Behind(E::Zero(), k + s + 1 - row);
    }
    for (int j = left; j < right; ++j) {
      T* const column = &a(0, j);
      E rest[kVectors];
      for (int v = 0; v < kVectors; ++v) rest[v] = E::Load(column + top + v * E::kCount);
      for (int s = 0; s < kSteps; ++s) {
        for (int v = 0; v < kVectors; ++v)
          rest[v] = rest[v].Minus(column[k + s], multipliers[s][v]);
      }
      for (int v = 0; v < kVectors; ++v) rest[v].Store(column + top + v * E::kCount);
    }
  }
};

template <class T>
cpu::LuRange SelectSmallLu(LuTask task) {
  return VisitTask(task, []<LuTask kTask>() -> cpu::LuRange {
    return SerialEngine<kTask, Number<T>, Vectors<Number<T>>>::Run;
  });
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

COFACTOR_INSTANTIATE_FOR_BLAS_TYPES(cpu::SmallLu);

}  // namespace cofactor
#endif
