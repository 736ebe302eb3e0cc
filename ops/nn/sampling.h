// Interpolation. Along each axis a point has a few taps: whole positions near it, each with a
// weight.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

struct Taps {
  Value positions;  // floating-point
  Value weights;
};

// Keys' cubic convolution kernel, at a distance d that is not negative.
Value CubicWeight(Value d, double a);

// As the attributes of ONNX's GridSample.
struct Sampling {
  static Sampling Of(const Node& node) {
    return {node.Get<std::string>("mode"), node.Get<std::string>("padding_mode"),
            node.Flag("align_corners")};
  }

  std::string mode = "linear";
  std::string padding_mode = "zeros";
  bool align_corners = false;
};

// From x [batch, channels, D...] and a grid [batch, O..., a coordinate for each of D] to
// [batch, channels, O...]. The kernels take linear sampling of images, without reflection.
Value GridSample(Value x, Value grid, const Sampling& how);
// The same by gathers: for gradients, and for every other kind.
Value GridSampleByGather(Value x, Value grid, const Sampling& how);

}  // namespace cofactor
