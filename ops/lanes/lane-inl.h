// The vocabulary of the lane templates. A lane type V holds one element of one or more matrices: it
// is float or double in a GPU thread, and a Highway vector on the CPU, with a matrix in each lane.
// Algorithms choose by selects, so no matrix can affect another. Indices and `info` are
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

#include "cofactor/runtime/kernel/portable.h"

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

// Laid out as std::complex. Its arithmetic is in complex-inl.h.
template <class R>
struct Complex {
  R re;
  R im;
};

template <class R>
COFACTOR_PORTABLE R Re(R x) {
  return x;
}
template <class R>
COFACTOR_PORTABLE R Re(Complex<R> z) {
  return z.re;
}
template <class V>
using RealOf = decltype(Re(V()));
template <class V>
constexpr bool kIsComplex = sizeof(V) != sizeof(RealOf<V>);

template <Scalar V>
COFACTOR_PORTABLE V Splat(double x) {
  return static_cast<V>(x);
}
template <Scalar V>
COFACTOR_PORTABLE V Neg(V x) {
  return -x;
}
template <Scalar V>
COFACTOR_PORTABLE V Abs(V x) {
  return fabs(x);
}
template <Scalar V>
COFACTOR_PORTABLE V Sqrt(V x) {
  return sqrt(x);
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
#ifndef __CUDA_ARCH__
  // Where 2ᵉ is a normal number, its bits are quicker to put together than ldexp is to call.
  if (fabs(e) <= 126)
    return x * static_cast<V>(__builtin_bit_cast(double, (static_cast<Index>(e) + 1023) << 52));
#endif
  constexpr V kBeyondAnyRange = 1 << 16;
  return ldexp(x, static_cast<int>(fmax(-kBeyondAnyRange, fmin(e, kBeyondAnyRange))));
}
// The bits that both numbers have.
COFACTOR_PORTABLE float CommonBits(float a, float b) {
  return __builtin_bit_cast(float, __builtin_bit_cast(int, a) & __builtin_bit_cast(int, b));
}
COFACTOR_PORTABLE double CommonBits(double a, double b) {
  return __builtin_bit_cast(double, __builtin_bit_cast(Index, a) & __builtin_bit_cast(Index, b));
}
COFACTOR_PORTABLE bool And(bool a, bool b) { return a && b; }
COFACTOR_PORTABLE bool AnyLane(bool mask) { return mask; }

#ifdef HWY_NAMESPACE
namespace hn = hwy::HWY_NAMESPACE;

template <class V>
  requires(!Scalar<V> && !kIsComplex<V>)
COFACTOR_PORTABLE V Splat(double x) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(x));
}
template <class V>
COFACTOR_PORTABLE V CommonBits(V a, V b) {
  return hn::And(a, b);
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
  requires kIsComplex<V>
COFACTOR_PORTABLE V Splat(double x) {
  return {Splat<RealOf<V>>(x), Splat<RealOf<V>>(0)};
}

// The type of one lane, or of one part of it.
template <Scalar V>
V LaneOf(V);
#ifdef HWY_NAMESPACE
template <class V>
hn::TFromV<V> LaneOf(V);
#endif
template <class V>
using Element = decltype(LaneOf(RealOf<V>()));

// One of two constants, by the precision of V.
template <class V>
COFACTOR_PORTABLE constexpr double ByPrecision(double for_float, double for_double) {
  return sizeof(Element<V>) == 4 ? for_float : for_double;
}

template <class V>
COFACTOR_PORTABLE V NotANumber() {
  V nan = Splat<V>(__builtin_bit_cast(double, 0x7ff8ULL << 48));
  if constexpr (kIsComplex<V>) nan.im = nan.re;
  return nan;
}

template <class V>
COFACTOR_PORTABLE V Infinity() {
  return Splat<V>(__builtin_bit_cast(double, 0x7ff0ULL << 48));
}

template <class V>
COFACTOR_PORTABLE V Larger(V a, V b) {
  return IfThenElse(a > b, a, b);
}

// The greatest power of two up to |x|, and at least the smallest normal number. Scaling by it or by
// its reciprocal is exact.
template <class V>
COFACTOR_PORTABLE V PowerOfTwoBelow(V x) {
  return Larger(CommonBits(x, Infinity<V>()), Splat<V>(ByPrecision<V>(0x1p-126, 0x1p-1022)));
}

// Divides several numbers by one. A bare reciprocal would not do: it overflows at a subnormal
// pivot, and x·(1/x) is not always 1, which would hide that two rows are equal.
template <class V>
class Divisor {
 public:
#ifdef __CUDA_ARCH__
  // A GPU has no divider. This is the sequence that its compiler uses, less the branch, and with
  // the reciprocal shared: scale into range, multiply, and correct by the exact remainder.
  explicit COFACTOR_PORTABLE Divisor(V divisor) {
    constexpr V kFar = static_cast<V>(sizeof(V) == 4 ? 0x1p64 : 0x1p512);
    scale_ = fabs(divisor) < 1 / kFar ? kFar : (fabs(divisor) > kFar ? 1 / kFar : 1);
    divisor_ = divisor * scale_;
    if constexpr (sizeof(V) == 4) {
      asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal_) : "f"(divisor_));
    } else {
      reciprocal_ = 1 / divisor_;
    }
  }

  COFACTOR_PORTABLE V Divide(V x) const {
    const V scaled = x * scale_;
    const V quotient = scaled * reciprocal_;
    return fma(fma(-quotient, divisor_, scaled), reciprocal_, quotient);
  }

 private:
  V scale_;
  V reciprocal_;
#else
  explicit COFACTOR_PORTABLE Divisor(V divisor) : divisor_(divisor) {}
  COFACTOR_PORTABLE V Divide(V x) const { return x / divisor_; }

 private:
#endif
  V divisor_;
};

// A matrix of lanes somewhere in registers or memory.
template <class V>
struct View {
  COFACTOR_PORTABLE V& operator()(int i, int j) const {
    return data[i * row_stride + j * column_stride];
  }
  COFACTOR_PORTABLE View Transposed() const { return {data, column_stride, row_stride}; }
  // The columns from j on.
  COFACTOR_PORTABLE View From(int j) const {
    return {data + j * column_stride, row_stride, column_stride};
  }

  V* data;
  Index row_stride;
  Index column_stride = 1;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
