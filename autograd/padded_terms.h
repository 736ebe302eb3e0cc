// The gradient of a slice is padded with zeros to the size of what was sliced. Adding up those of
// many slices, as of the steps of an unrolled loop, would take that size for each.
#pragma once

#include "cofactor/runtime/graph/builder.h"

namespace cofactor {

// Terms of one shape, which are put side by side instead.
class PaddedTerms {
 public:
  // Takes the term if it is padded along one axis, by known amounts.
  bool Take(Value term);
  // Their sum, which is empty if there are none. It leaves none.
  Value Sum();

 private:
  // By the axis, and the zeros before and after.
  std::map<std::array<int64_t, 3>, Value> parts_;
  std::map<int64_t, int64_t> sizes_;  // of the axes
};

}  // namespace cofactor
