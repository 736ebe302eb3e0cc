// A copy of sliding windows, for the convolutions and pools that have no kernel, and for gradients.
// They slide along the last axes, one for each entry of the lists, and never reach outside the
// tensor.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

struct WindowSteps {
  static WindowSteps Of(const Node& node) {
    return {node.Get<Ints>("strides"), node.Get<Ints>("dilations")};
  }

  Attributes ToAttributes() const { return {{"strides", strides}, {"dilations", dilations}}; }

  // Whether there is a step that makes sense for each of so many axes.
  absl::Status Check(size_t axes) const;
  // How many windows fit along one of those axes.
  absl::StatusOr<Dim> Count(size_t axis, const Dim& size, const Dim& window) const;

  Ints strides;    // from one window to the next
  Ints dilations;  // from one element of a window to the next
};

// From [..., D...] to [..., K..., O...], where K is `window`: the element (k, o) is that of x at
// o·stride + k·dilation.
Value Windows(Value x, Value window, const WindowSteps& steps);

// The transpose of Windows: adds each element into its place among zeros of [..., D...], where D is
// `sizes`.
Value SumWindows(Value windows, Value sizes, const WindowSteps& steps);

}  // namespace cofactor
