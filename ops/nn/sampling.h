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
  std::string mode = "linear";
  std::string padding_mode = "zeros";
  bool align_corners = false;
};

// From x [batch, channels, D...], of known rank, and points [batch, count, a coordinate for each of
// D] to [batch, channels, count].
Value SampleAt(Value x, Value points, const Sampling& sampling);

}  // namespace cofactor
