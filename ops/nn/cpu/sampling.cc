// A point in each lane. Compiled once for each of Highway's targets.
#include <algorithm>

#include "cofactor/ops/nn/cpu/loops.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/nn/cpu/sampling.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/partial-inl.h"
#include "cofactor/ops/nn/sampling-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

template <class T>
void SamplePoints(const SamplingProblem& p, const T* x, const T* grid, T* y, Index begin,
                  Index end) {
  using V = hn::Vec<hn::ScalableTag<T>>;
  using Taps = cofactor::HWY_NAMESPACE::LinearTaps<V>;
  constexpr Index kLanes = sizeof(V) / sizeof(T);
  const hn::ScalableTag<T> d;
  for (Index point = begin, count = 0; point < end; point += count) {
    const Index item = point / p.points;
    count = std::min({kLanes, end - point, (item + 1) * p.points - point});
    T last_pairs[2 * kLanes];
    const T* pairs = grid + 2 * point;
    if (point + kLanes > end) {
      std::fill(std::copy_n(pairs, 2 * count, last_pairs), std::end(last_pairs), 0);
      pairs = last_pairs;
    }
    V u;
    V v;
    hn::LoadInterleaved2(d, pairs, u, v);
    const Taps across(u, p.width, p.align_corners);
    const Taps down(v, p.height, p.align_corners);
    for (Index plane = item * p.channels; plane < (item + 1) * p.channels; ++plane) {
      const auto fetch = [&](V offsets) HWY_ATTR {
        return hn::GatherIndex(d, x + plane * p.height * p.width,
                               hn::ConvertInRangeTo(hn::RebindToSigned<decltype(d)>(), offsets));
      };
      StoreUpTo(Interpolate(p, down, across, fetch), d, y + (plane - item) * p.points + point,
                count);
    }
  }
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
void Sample(const SamplingProblem& problem, const T* x, const T* grid, T* y, Index begin,
            Index end) {
  HWY_EXPORT_T(Targets, SamplePoints<T>);
  HWY_DYNAMIC_DISPATCH_T(Targets)(problem, x, grid, y, begin, end);
}

template decltype(Sample<float>) Sample<float>;
template decltype(Sample<double>) Sample<double>;

}  // namespace cofactor::cpu
#endif
