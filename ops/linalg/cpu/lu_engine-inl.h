// Runs the steps of lu_steps-inl.h on one thread.
#if defined(COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_
#undef COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_
#else
#define COFACTOR_LINALG_CPU_LU_ENGINE_INL_H_
#endif

#include <algorithm>

#include "cofactor/ops/linalg/cpu/lu_tiers.h"
#include "cofactor/ops/linalg/lu_steps-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// `Arithmetic` has the static functions Factor(matrix, m, n, pivots), Cholesky(matrix, n) and
// Substitute(matrix, n, triangle, rhs, k).
template <LuTask kTask, class T, class Arithmetic>
class SerialEngine {
 public:
  static void Run(const LuProblem& shared, Index begin, Index end, std::byte* workspace) {
    // A copy, which the compiler knows that the stores below cannot change.
    const LuProblem problem = shared;
    const LuLayout layout = cpu::PaddedLayout<T>(problem);
    for (Index item = begin; item < end; ++item) {
      SerialEngine engine(problem, {problem, layout, reinterpret_cast<char*>(workspace), item});
      RunLuSteps<kTask>(problem, engine);
    }
  }

  COFACTOR_PORTABLE void Measure() const {
    RealOf<T> largest = 0;
    for (int i = 0; i < p_.m; ++i) {
      for (int j = 0; j < p_.n; ++j) largest = std::max(largest, item_.Magnitude(i, j));
    }
    item_.state().largest = largest;
  }

  // In strips, since some steps transpose.
  template <LuStep kStep>
  COFACTOR_PORTABLE void ForEach(int m, int n) const {
    constexpr int kStrip = 64;
    for (int left = 0; left < n; left += kStrip) {
      const int right = std::min(n, left + kStrip);
      for (int i = 0; i < m; ++i) {
        for (int j = left; j < right; ++j) item_.template Do<kStep>(i, j);
      }
    }
  }

  COFACTOR_PORTABLE void Factor() const {
    Arithmetic::Factor(item_.matrix(), p_.m, p_.n, item_.pivots());
  }

  COFACTOR_PORTABLE void Cholesky() const { Arithmetic::Cholesky(item_.matrix(), p_.n); }

  COFACTOR_PORTABLE void Substitute(Triangle triangle) const {
    Arithmetic::Substitute(item_.matrix(), p_.n, triangle, item_.rhs(), p_.k);
  }

 private:
  SerialEngine(const LuProblem& problem, const LuItem<kTask, T>& item) : p_(problem), item_(item) {}

  const LuProblem& p_;
  LuItem<kTask, T> item_;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
