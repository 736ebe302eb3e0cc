// Neighbouring elements of one matrix as a SIMD vector, which the small tiers compute with. The
// parts of complex elements alternate in it, as they do in memory.
#if defined(COFACTOR_LANES_ELEMENTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_ELEMENTS_INL_H_
#undef COFACTOR_LANES_ELEMENTS_INL_H_
#else
#define COFACTOR_LANES_ELEMENTS_INL_H_
#endif

#include <algorithm>

#include "cofactor/ops/lanes/complex-inl.h"

COFACTOR_BEFORE_LANES();
namespace cofactor::COFACTOR_LANES {

template <class T, int kMaxCount = 16>
struct Elements {
  using R = RealOf<T>;
  static constexpr int kParts = kIsComplex<T> ? 2 : 1;
  using D = hn::CappedTag<R, size_t{kMaxCount} * kParts>;
  using V = hn::Vec<D>;
  static constexpr int kCount = hn::MaxLanes(D()) / kParts;

  static COFACTOR_PORTABLE Elements Zero() { return {hn::Zero(D())}; }
  static COFACTOR_PORTABLE Elements Load(const T* from) {
    return {hn::LoadU(D(), reinterpret_cast<const R*>(from))};
  }
  // Reads at most `count` elements. The others are zero.
  static COFACTOR_PORTABLE Elements Load(const T* from, int count) {
    return {hn::LoadN(D(), reinterpret_cast<const R*>(from), count * kParts)};
  }
  COFACTOR_PORTABLE void Store(T* to) const { hn::StoreU(parts, D(), reinterpret_cast<R*>(to)); }

  // With the first `count` elements taken from `front`. Any count will do.
  COFACTOR_PORTABLE Elements Behind(Elements front, int count) const {
    return {
        hn::IfThenElse(hn::FirstN(D(), std::clamp(count, 0, kCount) * kParts), front.parts, parts)};
  }

  COFACTOR_PORTABLE bool AreZero() const { return hn::AllTrue(D(), parts == hn::Zero(D())); }

  COFACTOR_PORTABLE T Sum() const {
    if constexpr (!kIsComplex<T>) {
      return hn::ReduceSum(D(), parts);
    } else if constexpr (kCount == 1) {
      return {hn::GetLane(parts), hn::GetLane(hn::DupOdd(parts))};
    } else {
      const hn::Half<D> half;
      return Elements<T, kCount / 2>{hn::LowerHalf(half, parts) + hn::UpperHalf(half, parts)}.Sum();
    }
  }

  COFACTOR_PORTABLE Elements Conjugates() const {
    if constexpr (kIsComplex<T>) return {hn::OddEven(hn::Neg(parts), parts)};
    return *this;
  }

  // The parts of i times the elements.
  COFACTOR_PORTABLE V Turned() const {
    return hn::Xor(hn::Reverse2(D(), parts), hn::OddEven(hn::Zero(D()), hn::SignBit(D())));
  }

  // These are this + factor·x and this − factor·x. Turning x takes two instructions, so x should be
  // the operand that a loop keeps.
  COFACTOR_PORTABLE Elements Plus(T factor, Elements x) const {
    V sum = hn::MulAdd(hn::Set(D(), Re(factor)), x.parts, parts);
    if constexpr (kIsComplex<T>) sum = hn::MulAdd(hn::Set(D(), factor.im), x.Turned(), sum);
    return {sum};
  }
  COFACTOR_PORTABLE Elements Minus(T factor, Elements x) const {
    V rest = hn::NegMulAdd(hn::Set(D(), Re(factor)), x.parts, parts);
    if constexpr (kIsComplex<T>) rest = hn::NegMulAdd(hn::Set(D(), factor.im), x.Turned(), rest);
    return {rest};
  }
  // With a factor for each element.
  COFACTOR_PORTABLE Elements Plus(Elements factors, Elements x) const {
    if constexpr (kIsComplex<T>) {
      return {hn::MulAdd(hn::DupOdd(factors.parts), x.Turned(),
                         hn::MulAdd(hn::DupEven(factors.parts), x.parts, parts))};
    }
    return {hn::MulAdd(factors.parts, x.parts, parts)};
  }

  COFACTOR_PORTABLE Elements Plus(Elements other) const { return {parts + other.parts}; }
  COFACTOR_PORTABLE Elements Over(R divisor) const { return {parts / hn::Set(D(), divisor)}; }
  // As Divisor does it.
  COFACTOR_PORTABLE Elements Over(Complex<R> divisor) const {
    const R factor = 1 / PowerOfTwoBelow(LargerPart(divisor));
    const Complex<R> conjugate = Conj(divisor * factor);
    return Zero().Plus(conjugate, {parts * hn::Set(D(), factor)}).Over(SquaredAbs(conjugate));
  }

  V parts;
};

}  // namespace cofactor::COFACTOR_LANES
COFACTOR_AFTER_LANES();

#endif
