// The vocabulary of the lane templates. A lane type V holds one element of one or more matrices: it
// is float or double in a GPU thread, and a Highway vector on the CPU, with a matrix in each lane.
// Algorithms never branch on a value, so no matrix can affect another. Indices and `info` are
// carried as small whole numbers in V.
//
// The names are Highway's, found by argument-dependent lookup; this file adds them for scalars.
// Like all of its kind, it is included once for each of Highway's targets, or once without Highway.
#if defined(COFACTOR_LANES_LANE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_LANE_INL_H_
#undef COFACTOR_LANES_LANE_INL_H_
#else
#define COFACTOR_LANES_LANE_INL_H_
#endif

#include "cofactor/runtime/portable.h"

#ifdef HWY_NAMESPACE
#include "hwy/contrib/math/math-inl.h"
#define COFACTOR_LANES HWY_NAMESPACE
#define COFACTOR_BEFORE_LANES HWY_BEFORE_NAMESPACE
#define COFACTOR_AFTER_LANES HWY_AFTER_NAMESPACE
#else
#define COFACTOR_LANES scalar
#define COFACTOR_BEFORE_LANES() static_assert(true)
#define COFACTOR_AFTER_LANES() static_assert(true)
#endif

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <class V>
concept Scalar = requires(V v) { static_cast<double>(v); };

template <Scalar V>
COFACTOR_PORTABLE V Splat(double x) {
  return static_cast<V>(x);
}
template <Scalar V>
COFACTOR_PORTABLE V Abs(V x) {
  return fabs(x);
}
template <Scalar V>
COFACTOR_PORTABLE V IfThenElse(bool mask, V yes, V no) {
  return mask ? yes : no;
}
// a·b + c and c − a·b, rounded once where the hardware can.
template <Scalar V>
COFACTOR_PORTABLE V MulAdd(V a, V b, V c) {
  return a * b + c;
}
template <Scalar V>
COFACTOR_PORTABLE V NegMulAdd(V a, V b, V c) {
  return c - a * b;
}
template <Scalar V>
COFACTOR_PORTABLE V NaturalLog(V x) {
  return log(x);
}
// ⌊log₂|x|⌋ for a normal number. For a subnormal one it may be that of the smallest normal, less 1.
template <Scalar V>
COFACTOR_PORTABLE V GetExponent(V x) {
  return logb(x);
}
// x·2ᵉ for a whole number e.
template <Scalar V>
COFACTOR_PORTABLE V MulByFloorPow2(V x, V e) {
  constexpr V kBeyondAnyRange = 1 << 16;
  return ldexp(x, static_cast<int>(fmax(-kBeyondAnyRange, fmin(e, kBeyondAnyRange))));
}
COFACTOR_PORTABLE bool AnyLane(bool mask) { return mask; }

#ifdef HWY_NAMESPACE
namespace hn = hwy::HWY_NAMESPACE;

template <class V>
COFACTOR_PORTABLE V Splat(double x) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(x));
}
template <class V>
COFACTOR_PORTABLE V NaturalLog(V x) {
  return hn::Log(hn::DFromV<V>(), x);
}
template <class Mask>
COFACTOR_PORTABLE bool AnyLane(Mask mask) {
  return !hn::AllFalse(hn::DFromM<Mask>(), mask);
}
#endif

template <class V>
COFACTOR_PORTABLE V NotANumber() {
  return Splat<V>(__builtin_nan(""));
}

// A matrix of lanes somewhere in registers or memory.
template <class V>
struct View {
  COFACTOR_PORTABLE V& operator()(int i, int j) const {
    return data[i * row_stride + j * column_stride];
  }
  COFACTOR_PORTABLE View Transposed() const { return {data, column_stride, row_stride}; }
  COFACTOR_PORTABLE View Column(int j) const { return {data + j * column_stride, row_stride, 0}; }

  V* data;
  Index row_stride;
  Index column_stride = 1;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
