// The rule that makes an eigenvector or a singular vector unique, over a lane type.
#if defined(COFACTOR_LANES_PHASE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_PHASE_INL_H_
#undef COFACTOR_LANES_PHASE_INL_H_
#else
#define COFACTOR_LANES_PHASE_INL_H_
#endif

#include "cofactor/ops/lanes/complex-inl.h"
#include "cofactor/ops/linalg/decomposition/problem.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

// The first component of a unit vector that has at least 0.99 times the largest modulus becomes
// real and positive.
template <class V>
class PhaseRule {
 public:
  using R = RealOf<V>;

  COFACTOR_PORTABLE PhaseRule(View<V> x, int rows) : leading_(Splat<V>(1)) {
    R threshold = Splat<R>(0);
    COFACTOR_UNROLL
    for (int i = 0; i < rows; ++i) threshold = Larger(SquaredAbs(x(i, 0)), threshold);
    threshold = threshold * Splat<R>(kLeadingComponent * kLeadingComponent);
    COFACTOR_UNROLL
    for (int i = rows - 1; i >= 0; --i)
      leading_ = IfThenElse(SquaredAbs(x(i, 0)) < threshold, leading_, x(i, 0));
    if constexpr (kIsComplex<V>) {
      factor_ = Conj(leading_) / Sqrt(SquaredAbs(leading_));
    } else {
      factor_ = IfThenElse(leading_ < Splat<R>(0), Splat<R>(-1), Splat<R>(1));
    }
  }

  // For a component of the vector, or of its partner. The leading one comes out exactly real.
  COFACTOR_PORTABLE V Apply(V component) const {
    V turned = component * factor_;
    if constexpr (kIsComplex<V>)
      turned.im = IfThenElse(IsZero(component - leading_), Splat<R>(0), turned.im);
    return turned;
  }

 private:
  V leading_;
  V factor_;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
