// Loads and stores of a vector, or of as much of it as there is. For Highway's targets alone. With
// AVX2, a masked store takes AMD's processors many times as long as a whole one.
#if defined(COFACTOR_LANES_PARTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COFACTOR_LANES_PARTIAL_INL_H_
#undef COFACTOR_LANES_PARTIAL_INL_H_
#else
#define COFACTOR_LANES_PARTIAL_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The other lanes are zero.
template <class D>
HWY_INLINE hn::Vec<D> LoadUpTo(D d, const hn::TFromD<D>* from, size_t count) {
  return HWY_LIKELY(count >= hn::Lanes(d)) ? hn::LoadU(d, from) : hn::LoadN(d, from, count);
}

// Fewer than all lanes, by halves of halves.
template <class D>
HWY_INLINE void StoreInPieces(hn::Vec<D> x, D d, hn::TFromD<D>* to, size_t count) {
  if constexpr (hn::MaxLanes(d) > 1) {
    const hn::Half<D> half;
    if (count < hn::Lanes(half)) return StoreInPieces(hn::LowerHalf(half, x), half, to, count);
    hn::StoreU(hn::LowerHalf(half, x), half, to);
    StoreInPieces(hn::UpperHalf(half, x), half, to + hn::Lanes(half), count - hn::Lanes(half));
  }
}

template <class D>
HWY_INLINE void StoreUpTo(hn::Vec<D> x, D d, hn::TFromD<D>* to, size_t count) {
  if (HWY_LIKELY(count >= hn::Lanes(d))) return hn::StoreU(x, d, to);
  HWY_TARGET == HWY_AVX2 ? StoreInPieces(x, d, to, count) : hn::StoreN(x, d, to, count);
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
