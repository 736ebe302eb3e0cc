// Compiled once for each of Highway's targets.
#include "cofactor/ops/nn/cpu/convolution.h"

#include <algorithm>

#include "cofactor/runtime/cpu/thread_pool.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cofactor/ops/nn/cpu/convolution.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "cofactor/ops/lanes/partial-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace cofactor::cpu::HWY_NAMESPACE {

// Some output channels of one item, at some offsets.
template <class T>
struct ConvolutionTask {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr Index kLanes = sizeof(V) / sizeof(T);

  // The sums of kChannels × kVectors vectors stay in registers.
  template <int kVectors, int kChannels = (sizeof(V) == 64 ? 8 : 4)>
  void Sum(Index offset, Index channel) const {
    const Index depth = std::ssize(layout.taps);
    for (; channel + kChannels <= channels; channel += kChannels) {
      V sums[kChannels][kVectors];
      for (int i = 0; i < kChannels; ++i)
        std::fill_n(sums[i], kVectors, hn::Set(D(), bias != nullptr ? bias[channel + i] : 0));
      const T* weights = w + channel * depth;
      for (const Index tap : layout.taps) {
        V elements[kVectors];
        HWY_UNROLL(3)
        for (int v = 0; v < kVectors; ++v)
          elements[v] = hn::LoadU(D(), planes + offset + tap + v * kLanes);
        HWY_UNROLL(8)
        for (int i = 0; i < kChannels; ++i) {
          const V weight = hn::Set(D(), weights[i * depth]);
          HWY_UNROLL(3)
          for (int v = 0; v < kVectors; ++v)
            sums[i][v] = hn::MulAdd(weight, elements[v], sums[i][v]);
        }
        ++weights;
      }
      HWY_UNROLL(3)
      for (int v = 0; v < kVectors; ++v) {
        const auto kept = hn::LoadU(D(), is_position + offset + v * kLanes) != hn::Zero(D());
        T* const to = y + channel * positions + layout.positions_before[offset + v * kLanes];
        HWY_UNROLL(8)
        for (int i = 0; i < kChannels; ++i) Store(sums[i][v], kept, to + i * positions);
      }
    }
    if constexpr (kChannels > 1) Sum<kVectors, kChannels / 2>(offset, channel);
  }

  HWY_INLINE void Store(V sum, hn::Mask<D> kept, T* to) const {
    const V floor = hn::Set(D(), least);
    StoreUpTo(hn::Compress(hn::IfThenElse(sum < floor, floor, sum), kept), D(), to,
              hn::CountTrue(D(), kept));
  }

  const PlaneLayout& layout;
  const T* is_position;  // 1 or 0 for each offset
  Index positions, channels;
  T least;  // 0 for a Relu
  const T *planes, *w, *bias;
  T* y;
};

template <class T>
class Convolver {
 public:
  explicit Convolver(const KernelRequest& request)
      : sizes_(request.node, request.inputs[0].shape, request.inputs[1].shape,
               request.outputs[0].shape),
        layout_(sizes_),
        threads_(request.threads),
        item_size_(sizes_.channels * layout_.channel_size),
        items_at_once_(std::clamp<Index>(threads_ * kCacheElements / item_size_, 1, sizes_.items)),
        is_position_(layout_.positions_before.size() + kLanes) {
    const std::vector<Index>& before = layout_.positions_before;
    for (size_t i = 0; i < before.size(); ++i)
      is_position_[i] = i + 1 == before.size() || before[i + 1] > before[i];
  }

  // The last vector may reach past the last channel, with lanes that are not stored.
  size_t workspace_bytes() const { return (items_at_once_ * item_size_ + kLanes) * sizeof(T); }

  void Run(const KernelArgs& args) const {
    T* const planes = reinterpret_cast<T*>(args.workspace);
    const Index stretches = (span() - 1) / kStretch + 1;
    const Index tasks = stretches * ((sizes_.m - 1) / kChannelsOfTask + 1);
    const Index cycles = 50 + std::min(span(), kStretch) / kLanes *
                                  std::min(sizes_.m, kChannelsOfTask) * std::ssize(layout_.taps) /
                                  2;
    for (Index first = 0; first < sizes_.items; first += items_at_once_) {
      const Index items = std::min(items_at_once_, sizes_.items - first);
      std::fill_n(planes + items * item_size_, kLanes, T{0});
      ParallelFor(threads_, items * sizes_.channels, layout_.channel_size,
                  [&](Index begin, Index end, int) {
                    CopyChannels(args.in<T>(0) + first * sizes_.channels * Product(sizes_.image),
                                 begin, end, planes);
                  });
      ParallelFor(threads_, items * tasks, cycles, [&](Index begin, Index end, int) {
        for (Index i = begin; i < end; ++i) {
          Convolve(args, first + i / tasks, planes + i / tasks * item_size_,
                   i % tasks / stretches * kChannelsOfTask, i % stretches * kStretch);
        }
      });
    }
  }

 private:
  static constexpr Index kLanes = ConvolutionTask<T>::kLanes;
  static constexpr Index kStretch = 12 * kLanes;  // the offsets of a task
  static constexpr Index kChannelsOfTask = 32;    // whose weights stay in the cache
  static constexpr Index kCacheElements = (64 << 10) / sizeof(T);

  Index span() const { return std::ssize(layout_.positions_before); }

  void CopyChannels(const T* x, Index begin, Index end, T* planes) const {
    const hn::ScalableTag<T> d;
    const Index stride = layout_.row_stride;
    const Index image_size = Product(sizes_.image);
    const Index channel_size = layout_.channel_size;
    const std::span rows = layout_.rows;
    std::fill_n(planes + begin * channel_size, (end - begin) * channel_size, T{0});
    for (Index i = begin; i < end; ++i) {
      const T* const image = x + i * image_size;
      T* const own = planes + i * channel_size;
      for (const auto [from, to, count] : rows) {
        if (stride == 1) {
          for (Index j = 0; j < count; j += kLanes)
            StoreUpTo(LoadUpTo(d, image + from + j, count - j), d, own + to + j, count - j);
        } else {
          for (Index j = 0; j < count; ++j) own[to + j] = image[from + j * stride];
        }
      }
    }
  }

  void Convolve(const KernelArgs& args, Index item, const T* planes, Index channel,
                Index offset) const {
    const Index positions = Product(sizes_.positions);
    const Index row_of_w = item % sizes_.how.groups * sizes_.m + channel;
    const ConvolutionTask<T> task{
        .layout = layout_,
        .is_position = is_position_.data(),
        .positions = positions,
        .channels = std::min(kChannelsOfTask, sizes_.m - channel),
        .least = sizes_.has_relu ? T{0} : T{-INFINITY},
        .planes = planes,
        .w = args.in<T>(1) + row_of_w * std::ssize(layout_.taps),
        .bias = args.inputs[2] != nullptr ? args.in<T>(2) + row_of_w : nullptr,
        .y = args.out<T>(0) + (item * sizes_.m + channel) * positions};
    Index vectors = (std::min(span() - offset, kStretch) - 1) / kLanes + 1;
    // One vector alone would wait for its loads, so four go as two pairs.
    for (; vectors >= 3 && vectors != 4; vectors -= 3, offset += 3 * kLanes)
      task.template Sum<3>(offset, 0);
    for (; vectors >= 2; vectors -= 2, offset += 2 * kLanes) task.template Sum<2>(offset, 0);
    if (vectors == 1) task.template Sum<1>(offset, 0);
  }

  ConvolutionSizes sizes_;
  PlaneLayout layout_;
  int threads_;
  Index item_size_;
  Index items_at_once_;  // so that the workspace does not grow with the batch
  std::vector<T> is_position_;
};

template <class T>
Kernel MakeConvolution(const KernelRequest& request) {
  const auto convolver = std::make_shared<const Convolver<T>>(request);
  const auto run = [convolver](const KernelArgs& args) {
    convolver->Run(args);
    return absl::OkStatus();
  };
  return {run, convolver->workspace_bytes()};
}

}  // namespace cofactor::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cofactor::cpu {

template <class T>
Kernel ConvolutionKernel(const KernelRequest& request) {
  HWY_EXPORT_T(Targets, MakeConvolution<T>);
  return HWY_DYNAMIC_DISPATCH_T(Targets)(request);
}

template Kernel ConvolutionKernel<float>(const KernelRequest& request);
template Kernel ConvolutionKernel<double>(const KernelRequest& request);

}  // namespace cofactor::cpu
#endif
