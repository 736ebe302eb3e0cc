// Compiled once for each of Highway's targets.
#include "cofactor/ops/nn/cpu/convolution.h"

#include <algorithm>
#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/nn/cpu/convolution.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

// Three vectors of offsets, of which the last may overlap the others.
template <class T>
struct ConvolutionTile {
  using D = hn::ScalableTag<T>;
  static constexpr Index kLanes = sizeof(hn::Vec<D>) / sizeof(T);
  static constexpr int kVectors = 3;

  template <int kChannels = (sizeof(hn::Vec<D>) == 64 ? 8 : 4)>
  void Sum(const T* w, T* y, Index channels) const {
    const Index depth = std::ssize(c.taps);
    for (; channels >= kChannels; channels -= kChannels, w += kChannels * depth) {
      hn::Vec<D> sums[kChannels][kVectors];
      for (auto& of_channel : sums) std::fill_n(of_channel, kVectors, hn::Zero(D()));
      for (Index tap = 0; tap < depth; ++tap) {
        hn::Vec<D> elements[kVectors];
        HWY_UNROLL(3)
        for (int v = 0; v < kVectors; ++v)
          elements[v] = hn::LoadU(D(), x + offsets[v] + c.taps[tap]);
        HWY_UNROLL(8)
        for (int i = 0; i < kChannels; ++i) {
          const auto weight = hn::Set(D(), w[i * depth + tap]);
          HWY_UNROLL(3)
          for (int v = 0; v < kVectors; ++v)
            sums[i][v] = hn::MulAdd(weight, elements[v], sums[i][v]);
        }
      }
      HWY_UNROLL(8)
      for (int i = 0; i < kChannels; ++i, y += c.p.positions.count) {
        HWY_UNROLL(3)
        for (int v = 0; v < kVectors; ++v) Store(sums[i][v], offsets[v], y);
      }
    }
    if constexpr (kChannels > 1) Sum<kChannels / 2>(w, y, channels);
  }

  // Only the lanes from `begin` on, since another thread may have those before.
  HWY_INLINE void Store(hn::Vec<D> sum, Index offset, T* y) const {
    const Index first = std::max(offset, begin);
    const auto kept = hn::AndNot(hn::FirstN(D(), first - offset),
                                 hn::LoadU(D(), &c.is_position[offset]) != hn::Zero(D()));
    StoreUpTo(hn::Compress(sum, kept), D(), y + c.positions_before[first],
              hn::CountTrue(D(), kept));
  }

  const Convolution<T>& c;
  const T* x;
  Index begin;
  Index offsets[kVectors];
};

template <class T>
void Convolve(const Convolution<T>& c, const T* x, const T* w, T* y, Index begin, Index end) {
  using Tile = ConvolutionTile<T>;
  const ConvolutionProblem& p = c.p;
  const Index span = std::ssize(c.is_position);
  for (Index task = begin; task < end; ++task) {
    const Index item = task / c.stretches;
    const Index start = task % c.stretches * c.kStretch;
    for (Index offset = start; offset < std::min(span, start + c.kStretch);) {
      Tile tile{c, x + item * p.item_size, offset};
      for (Index& own : tile.offsets)
        own = std::min(std::exchange(offset, offset + Tile::kLanes), span - Tile::kLanes);
      tile.Sum(w + item % p.groups * p.m * p.taps.count, y + item * p.m * p.positions.count, p.m);
    }
  }
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
Convolution<T>::Convolution(const ConvolutionProblem& problem)
    : p(problem),
      taps(p.taps.count),
      is_position(p.positions(p.positions.count - 1)[0] + 1),
      positions_before(is_position.size()),
      stretches((std::ssize(is_position) + kStretch - 1) / kStretch) {
  for (Index i = 0; i < p.taps.count; ++i) taps[i] = p.taps(i)[0];
  for (Index i = 0; i < p.positions.count; ++i) is_position[p.positions(i)[0]] = 1;
  for (size_t i = 1; i < is_position.size(); ++i)
    positions_before[i] = positions_before[i - 1] + static_cast<Index>(is_position[i - 1]);
}

template <class T>
void Convolution<T>::Run(const T* x, const T* w, T* y, Index begin, Index end) const {
  HWY_EXPORT_T(Targets, Convolve<T>);
  HWY_DYNAMIC_DISPATCH_T(Targets)(*this, x, w, y, begin, end);
}

template struct Convolution<float>;
template struct Convolution<double>;

}  // namespace cofactor::cpu
#endif
