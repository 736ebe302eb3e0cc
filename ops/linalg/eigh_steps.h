// Eigh's large tier: what comes before and after the library's call, for both devices. Each step
// works on one row or column, and all of one step come before any of the next.
#pragma once

#include "cofactor/ops/linalg/eigh_problem.h"

namespace cofactor {

template <class T>
struct EighSteps {
  COFACTOR_PORTABLE void MeasureRow(int i) const {
    T largest = 0;
    for (int j = 0; j <= i; ++j)
      largest = fmax(largest, isfinite(Given(i, j)) ? fabs(Given(i, j)) : static_cast<T>(INFINITY));
    row_magnitudes[i] = largest;
  }

  // The library gets elements near 1, and zeros for a matrix that is not finite.
  COFACTOR_PORTABLE void LoadRow(int i) const {
    const T largest = Largest();
    for (int j = 0; j < p.n; ++j)
      matrix[Index{j} * p.n + i] =
          j <= i && isfinite(largest) ? ldexp(Given(i, j), -Exponent(largest)) : 0;
  }

  COFACTOR_PORTABLE void StoreColumn(int j, int library_info) const {
    const T largest = Largest();
    int info = library_info == 0 ? 0 : kInfoNoConvergence;
    if (!isfinite(largest)) info = kInfoNotFinite;
    if (j == 0) p.SetInfo(item, info);
    if (j >= p.n) return;
    static_cast<T*>(p.values)[item * p.n + j] =
        info == 0 ? ldexp(values[j], Exponent(largest)) : static_cast<T>(NAN);
    if (p.vectors == nullptr) return;
    const T* const vector = matrix + Index{j} * p.n;
    const T factor = info == 0 ? LeadingSign(vector) : static_cast<T>(NAN);
    for (int i = 0; i < p.n; ++i)
      static_cast<T*>(p.vectors)[(item * p.n + i) * p.n + j] = factor * vector[i];
  }

  // An element of the lower triangle, whichever is stored.
  COFACTOR_PORTABLE T Given(int i, int j) const {
    return static_cast<const T*>(p.a)[(item * p.n + (p.upper ? j : i)) * p.n + (p.upper ? i : j)];
  }

  COFACTOR_PORTABLE T LargestOf(const T* vector) const {
    T largest = 0;
    for (int i = 0; i < p.n; ++i) largest = fmax(largest, fabs(vector[i]));
    return largest;
  }

  COFACTOR_PORTABLE T Largest() const { return LargestOf(row_magnitudes); }
  static COFACTOR_PORTABLE int Exponent(T largest) { return largest == 0 ? 0 : ilogb(largest); }

  COFACTOR_PORTABLE T LeadingSign(const T* vector) const {
    const T threshold = static_cast<T>(kLeadingComponent) * LargestOf(vector);
    int i = 0;
    while (i + 1 < p.n && fabs(vector[i]) < threshold) ++i;
    return vector[i] < 0 ? -1 : 1;
  }

  const EighProblem& p;
  Index item;
  T* matrix;  // n×n, column-major; the library reads its lower triangle, and leaves the vectors
  T* values;
  T* row_magnitudes;
};

}  // namespace cofactor
