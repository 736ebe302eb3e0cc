#include "cofactor/ops/nn/cpu/convolution.h"

namespace cofactor::cpu {
namespace {

// Each sum of an entry of `outer` and one of `inner`, in row-major order.
std::vector<Index> AllSums(const std::vector<Index>& outer, const std::vector<Index>& inner) {
  std::vector<Index> sums;
  sums.reserve(outer.size() * inner.size());
  for (const Index a : outer) {
    for (const Index b : inner) sums.push_back(a + b);
  }
  return sums;
}

std::vector<Index> Multiples(Index count, Index step) {
  std::vector<Index> multiples(count);
  for (Index i = 0; i < count; ++i) multiples[i] = i * step;
  return multiples;
}

}  // namespace

// Along each axis, position p and weight k meet at the padded coordinate p·stride + k·dilation. Its
// remainder by the stride, the phase, depends only on k, and picks the plane.
PlaneLayout::PlaneLayout(const ConvolutionSizes& s)
    : rows{{0, 0, 1}}, row_stride(s.how.steps.strides.back()), taps{0} {
  Shape plane = s.positions;
  for (size_t i = 0; i < s.rank(); ++i) plane[i] += s.Reach(i) / s.how.steps.strides[i];
  const Shape plane_strides = StridesOf(plane);
  const Shape image_strides = StridesOf(s.image);
  channel_size = Product(plane);
  std::vector<Index> positions = {0};
  for (size_t i = 0; i < s.rank(); ++i) {
    const Index stride = s.how.steps.strides[i];
    std::map<Index, Index> phases;  // that are used, and the offset of each
    std::vector<Index> own_taps = Multiples(s.window[i], s.how.steps.dilations[i]);
    for (Index& tap : own_taps) {
      const auto phase = phases.try_emplace(tap % stride, std::ssize(phases) * channel_size).first;
      tap = phase->second + tap / stride * plane_strides[i];
    }
    taps = AllSums(taps, own_taps);
    positions = AllSums(positions, Multiples(s.positions[i], plane_strides[i]));
    for (const Row& outer : std::exchange(rows, {})) {
      for (const auto [phase, offset] : phases) {
        // The indices [begin, end) of the plane lie in the image.
        const Index zeros = s.how.pads[i] - phase;
        const Index begin = std::max<Index>(zeros + stride - 1, 0) / stride;
        const Index end =
            std::min(plane[i], std::max<Index>(zeros + s.image[i] + stride - 1, 0) / stride);
        const Index count = i + 1 == s.rank() ? end - begin : 1;
        for (Index j = begin; j < end; j += count) {
          rows.push_back({outer.from + (j * stride - zeros) * image_strides[i],
                          outer.to + offset + j * plane_strides[i], count});
        }
      }
    }
    channel_size *= std::ssize(phases);
  }
  for (const Row& row : std::exchange(rows, {})) {
    const bool continues = !rows.empty() && rows.back().to + rows.back().count == row.to &&
                           rows.back().from + rows.back().count * row_stride == row.from;
    continues ? void(rows.back().count += row.count) : rows.push_back(row);
  }
  taps = AllSums(Multiples(s.channels, channel_size), taps);
  for (Index count = 0; const Index offset : positions)
    positions_before.resize(offset + 1, count++);
}

}  // namespace cofactor::cpu
