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

template <class D>
HWY_INLINE void StoreUpTo(hn::Vec<D> x, D d, hn::TFromD<D>* to, size_t count) {
  HWY_LIKELY(count >= hn::Lanes(d)) ? hn::StoreU(x, d, to) : hn::StoreN(x, d, to, count);
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
