// Conv, as in ONNX but with explicit padding, and ConvRelu, which a session makes of a Conv that
// only a Relu reads. Their kernels read the windows in place.
#pragma once

#include "cofactor/ops/shape/windows.h"

namespace cofactor {

struct Convolution {
  static Convolution Of(const Node& node) {
    return {WindowSteps::Of(node), node.Get<Ints>("pads"), node.Int("group")};
  }

  WindowSteps steps;
  Ints pads;  // the zeros before each spatial axis, then those after
  int64_t groups = 1;
};

// From x [batch, channels, D...], w [m, channels / groups, K...] and an optional bias [m].
Value Conv(Value x, Value w, Value bias, const Convolution& how);
// The same as a product with a copy of the windows: for gradients, and where a kernel would be
// slower.
Value ConvByWindows(Value x, Value w, Value bias, const Convolution& how);

// A node's sizes, once its shapes are known.
struct ConvolutionSizes {
  ConvolutionSizes(const Node& node, const Shape& x, const Shape& w, const Shape& y);

  size_t rank() const { return image.size(); }
  // How far a window reaches beyond its first element along an axis.
  int64_t Reach(size_t axis) const { return (window[axis] - 1) * how.steps.dilations[axis]; }
  // Whether a GPU's kernel can tell the padding from the image: each element of a window gets a
  // bit.
  bool WindowFitsMask() const { return rank() <= 3 && Product(window) <= 32; }

  Convolution how;
  int64_t items;     // an item is one group of channels of one image
  int64_t channels;  // of an item
  int64_t m;         // output channels of an item
  Shape image, window, positions;
  bool has_relu;
};

inline constexpr std::array<std::string_view, 2> kConvolutionOps = {"Conv", "ConvRelu"};

}  // namespace cofactor
