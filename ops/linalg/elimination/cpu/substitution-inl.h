// The small tier's triangular solves.
#if defined(COFACTOR_LINALG_CPU_SUBSTITUTION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LINALG_CPU_SUBSTITUTION_INL_H_
#undef COFACTOR_LINALG_CPU_SUBSTITUTION_INL_H_
#else
#define COFACTOR_LINALG_CPU_SUBSTITUTION_INL_H_
#endif

#include "cofactor/ops/lanes/elements-inl.h"
#include "cofactor/ops/linalg/elimination/cpu/lu_tiers.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// For several right-hand sides the vectors run along the rows of X, which are padded.
template <class T>
class ManyColumns {
  using E = Elements<T>;

 public:
  static void Solve(View<T> t, int n, bool upper, bool unit_diagonal, View<T> x, int k) {
    if (upper) {
      // Read backwards, an upper triangle is a lower one.
      t = {&t(n - 1, n - 1), -t.row_stride, -t.column_stride};
      x = {&x(n - 1, 0), -x.row_stride};
    }
    constexpr int kRegisters = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32;
    int left = 0;
    for (; left + E::kCount < k; left += 2 * E::kCount)
      SolveStrip<kRegisters / 4, 2>(t, n, unit_diagonal, x.From(left));
    if (left < k) SolveStrip<8, 1>(t, n, unit_diagonal, x.From(left));
  }

 private:
  // Leading rows of zeros stay so, which saves an inverse a third of its substitution.
  template <int kRows, int kVectors>
  static void SolveStrip(View<T> t, int n, bool unit_diagonal, View<T> x) {
    int first = 0;
    while (first < n && E::Load(&x(first, 0)).AreZero() &&
           E::Load(&x(first, (kVectors - 1) * E::kCount)).AreZero())
      ++first;
    int top = first;
    for (; top < n && (n - top) % kRows != 0; ++top)
      SolveRows<1, kVectors>(t, unit_diagonal, x, first, top);
    for (; top < n; top += kRows) SolveRows<kRows, kVectors>(t, unit_diagonal, x, first, top);
  }

  // Forward substitution for the rows [top, top + kRows), in registers.
  template <int kRows, int kVectors>
  static COFACTOR_PORTABLE void SolveRows(View<T> t, bool unit_diagonal, View<T> x, int first,
                                          int top) {
    E rest[kRows][kVectors];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) rest[r][v] = E::Load(&x(top + r, v * E::kCount));
    }
    for (int j = first; j < top; ++j) {
      E solved[kVectors];
      for (int v = 0; v < kVectors; ++v) solved[v] = E::Load(&x(j, v * E::kCount));
      for (int r = 0; r < kRows; ++r) {
        for (int v = 0; v < kVectors; ++v) rest[r][v] = rest[r][v].Minus(t(top + r, j), solved[v]);
      }
    }
    HWY_UNROLL(8)
    for (int j = 0; j < kRows; ++j) {
      const T diagonal = t(top + j, top + j);
      for (int v = 0; v < kVectors; ++v) {
        if (!unit_diagonal) rest[j][v] = rest[j][v].Over(diagonal);
        for (int r = j + 1; r < kRows; ++r)
          rest[r][v] = rest[r][v].Minus(t(top + r, top + j), rest[j][v]);
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) rest[r][v].Store(&x(top + r, v * E::kCount));
    }
  }
};

// For one right-hand side the vectors run along t, whichever way it is stored. Each block of rows
// takes out the elements that are known, and then its own triangle is solved.
template <class T, bool kUpper>
class OneColumn {
  static constexpr int kRows = 8;
  using E = Elements<T, kRows>;

 public:
  static void Solve(View<T> t, int n, bool unit_diagonal, View<T> rhs) {
    T x[cpu::kMaxSmallOrder];
    int done = 0;
    for (; done + kRows <= n; done += kRows) SolveRows(t, n, unit_diagonal, rhs, x, done, kRows);
    if (done < n) SolveRows(t, n, unit_diagonal, rhs, x, done, n - done);
  }

 private:
  static COFACTOR_PORTABLE void SolveRows(View<T> t, int n, bool unit_diagonal, View<T> rhs, T* x,
                                          int done, int rows) {
    const int top = kUpper ? n - done - rows : done;
    const int known = kUpper ? n - done : 0;
    const View<T> block = {&t(top, known), t.row_stride, t.column_stride};
    T rest[kRows];
    t.column_stride == 1 ? DotRows(block, rows, x + known, done, rest)
                         : AddColumns(block, rows, x + known, done, rest);
    for (int r = 0; r < rows; ++r) rest[r] = rhs(top + r, 0) - rest[r];
    HWY_UNROLL(8)
    for (int step = 0; step < rows; ++step) {
      const int j = kUpper ? rows - 1 - step : step;
      if (!unit_diagonal) rest[j] = rest[j] / t(top + j, top + j);
      for (int r = kUpper ? 0 : j + 1; r < (kUpper ? j : rows); ++r)
        rest[r] = NegMulAdd(t(top + r, top + j), rest[j], rest[r]);
    }
    for (int r = 0; r < rows; ++r) rhs(top + r, 0) = x[top + r] = rest[r];
  }

  // Both give sums[r] = Σ t(r, j)·x[j] over j < count, which is a multiple of 8.
  static COFACTOR_PORTABLE void DotRows(View<T> t, int rows, const T* x, int count, T* sums) {
    E partial[kRows];
    for (int r = 0; r < rows; ++r) partial[r] = E::Zero();
    for (int j = 0; j < count; j += E::kCount) {
      const E known = E::Load(x + j);
      for (int r = 0; r < rows; ++r) partial[r] = partial[r].Plus(E::Load(&t(r, 0) + j), known);
    }
    for (int r = 0; r < rows; ++r) sums[r] = partial[r].Sum();
  }
  static COFACTOR_PORTABLE void AddColumns(View<T> t, int rows, const T* x, int count, T* sums) {
    for (int r = 0; r < rows; r += E::kCount) {
      E partial[4] = {E::Zero(), E::Zero(), E::Zero(), E::Zero()};
      for (int j = 0; j < count; j += 4) {
        for (int c = 0; c < 4; ++c)
          partial[c] = partial[c].Plus(x[j + c], E::Load(&t(r, j + c), rows - r));
      }
      partial[0].Plus(partial[1]).Plus(partial[2].Plus(partial[3])).Store(sums + r);
    }
  }
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
